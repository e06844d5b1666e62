"""From the first labels on: new classes, small models, and answers that are sure and wrong."""

import random
from functools import cache
from statistics import fmean

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.measure import accuracy, labelled, shuffled, table, texts
from stream_nb import Classifier
from tests.models import tokenize

DRAWS = 3
SMALL_DRAWS = 12  # with 20 labels, the gap between two learners varies by 0.05 from draw to draw
NEW_CLASSES = {"banking77": 5, "20news": 2, "thucnews_titles": 1}
SMALL = "banking77", "ag_news", "20news", "thucnews_titles", "waimai_10k", "sms_spam"
LEARNED = 5000


@cache
def _labelled(name, part):
    return [{"text": one["text"], "label": one["label"]} for one in labelled(name, part)]


def plain(name, part, seed=0, count=None):
    return shuffled(_labelled(name, part), seed)[:count]


def trained(records, **options):
    nb = Classifier(**options)
    nb.learn_many(records)
    return nb


def labels(nb, records):
    return [one.label for one in nb.tag_many(texts(records), top=1)]


def of(records, wanted, has=True):
    return [record for record in records if (record["label"] in wanted) == has]


def with_new_classes(name, seed):
    """For 5 and 15 labels: recall at once and after a refit, and the changes in old and overall accuracy."""
    train, test = plain(name, "train", seed), plain(name, "test", seed, 3000)
    new = random.Random(seed).sample(sorted({record["label"] for record in train}), NEW_CLASSES[name])
    with trained(of(train, new, False)[:LEARNED]) as nb:
        nb.tune(freeze=True)
        old, before = of(test, new, False), accuracy(labels(nb, test), test)
        on_old = accuracy(labels(nb, old), old)
        for start, stop in (0, 5), (5, 15):
            nb.learn_many([record for label in new for record in of(train, [label])[start:stop]])
            at_once = accuracy(labels(nb, of(test, new)), of(test, new))
            nb.tune(freeze=True)
            later = accuracy(labels(nb, of(test, new)), of(test, new))
            yield (
                at_once,
                later,
                accuracy(labels(nb, old), old) - on_old,
                accuracy(labels(nb, test), test) - before,
            )


def staying_rare(name, seed):
    """The share of messages that wrongly get a class which has had one in a thousand labels since it came."""
    train, test = plain(name, "train", seed), plain(name, "test", seed, 3000)
    rare = [train[0]["label"]]
    usual, asked = of(train, rare, False)[:LEARNED], of(test, rare, False)
    with trained(usual[:3000]) as nb:
        for number, record in enumerate(of(train, rare)[:2]):
            nb.learn_many([record, *usual[3000 + 1000 * number :][:1000]])
        return fmean(label in rare for label in labels(nb, asked))


def new_classes():
    rows = []
    for name in NEW_CLASSES:
        figures = np.mean([list(with_new_classes(name, seed)) for seed in range(DRAWS)], axis=0)
        rare = fmean(staying_rare(name, seed) for seed in range(DRAWS))
        cells = [
            f"{first:{form}}, {second:{form}}"
            for (first, second), form in zip(figures.T, (".2f", ".2f", "+.3f", "+.3f"), strict=True)
        ]
        rows.append([f"`{name}`", *cells, f"{rare:.2%}"])
    header = ["Set", "Recall at once", "After a refit", "Old classes", "All classes", "False answers if rare"]
    table(f"New classes from 5 and 15 labels, mean of {DRAWS} draws", header, rows)


def unequal(name, size, seed):
    """Records of up to five classes, in shares that fall off as 1, 1/2, 1/3 and so on."""
    train, test, draw = plain(name, "train", seed), plain(name, "test", seed), random.Random(seed)
    classes = list(dict.fromkeys(record["label"] for record in train))[:5]
    weights = [1 / rank for rank in range(1, len(classes) + 1)]

    def drawn(records, count):
        pools = {label: of(records, [label]) for label in classes}
        return [
            draw.choice(pools[label])
            for label in classes + draw.choices(classes, weights, k=count - len(classes))
        ]

    return drawn(train, size), drawn(test, 500)


def small_models():
    rows = []
    for name in SMALL:
        cells = []
        for size in (20, 50, 99, 101):
            figures = []
            for seed in range(SMALL_DRAWS):
                train, test = unequal(name, size, seed)
                svm = make_pipeline(TfidfVectorizer(analyzer=tokenize, sublinear_tf=True), LinearSVC())
                svm.fit(texts(train), [record["label"] for record in train])
                with trained(train) as nb:
                    nb.tune()
                    figures.append(
                        [accuracy(found, test) for found in (labels(nb, test), svm.predict(texts(test)))]
                    )
            cells.append("**{:.3f}** ({:.3f})".format(*np.mean(figures, axis=0)))
        rows.append([f"`{name}`", *cells])
    title = f"Accuracy of small models, with an SVM's in brackets, mean of {SMALL_DRAWS} draws"
    table(title, ["Set", "20 labels", "50", "99", "101"], rows)


def sure_and_wrong(nb, records):
    answers = zip(nb.tag_many(texts(records), top=1), records, strict=True)
    return fmean(
        one.status == "ok" and one.confidence >= 0.9 and one.label != its["label"] for one, its in answers
    )


def situations(seed):
    """Each with the share of its messages that are `ok`, at least 0.9 sure, and wrong."""
    draw, sms, asked = random.Random(seed), plain("sms_spam", "train", seed), plain("sms_spam", "test", seed)
    for count in (1, 5, 20):
        records = shuffled(of(sms, ["spam"])[:500] + of(sms, ["ham"])[:count], seed)
        with trained(records) as nb:
            yield f"Ham, after 500 spam and {count} ham", sure_and_wrong(nb, of(asked, ["ham"]))
    chinese = [record | {"label": "spam"} for record in plain("waimai_10k", "train", seed, 30)]
    with trained(shuffled(sms + chinese, seed)) as nb:
        ordinary = [record | {"label": "ham"} for record in plain("thucnews_titles", "test", seed, 1000)]
        yield "Ordinary Chinese, after 30 Chinese texts as spam", sure_and_wrong(nb, ordinary)
    for name in ("banking77", "20news"):
        test = plain(name, "test", seed, 1000)
        with trained(plain(name, "train", seed, 3000)) as nb:
            words = [record | {"text": draw.choice(tokenize(record["text"]) or ["a"])} for record in test]
            yield f"One word, asked of `{name}`", sure_and_wrong(nb, words)
            nonsense = [{"text": f"{record['text']} zxq blorf wibble", "label": None} for record in words]
            yield f"One word among nonsense, asked of `{name}`", sure_and_wrong(nb, nonsense)
    for size in (20, 50, 99):
        shares = []
        for train, test in (unequal(name, size, seed) for name in SMALL):
            with trained(train) as nb:
                nb.tune()
                shares.append(sure_and_wrong(nb, test))
        yield f"The worst of the small models with {size} labels", max(shares)


def honesty():
    draws = [dict(situations(seed)) for seed in range(DRAWS)]
    rows = [[name, f"{fmean(one[name] for one in draws):.1%}"] for name in draws[0]]
    table("Messages that are `ok`, at least 0.9 sure, and wrong", ["Situation", "Share"], rows)


def among_copies(name, seed):
    """The precision delivered for a target of 0.95, where each text comes twice with other order numbers."""
    draw, test = random.Random(seed), plain(name, "test", seed, 3000)
    twice = [
        one | {"text": f"{one['text']} order {draw.randrange(9999)}"}
        for one in plain(name, "train", seed, 2000) * 2
    ]
    with trained(shuffled(twice, seed), target_precision=0.95) as nb:
        answers = zip(nb.tag_many(texts(test), top=1), test, strict=True)
        return fmean(one.label == its["label"] for one, its in answers if one.status == "ok")


def beside_a_campaign(seed):
    """Spam recall without 200 near-copies of one spam, and with them."""
    train, spam = plain("sms_spam", "train", seed, 2000), of(plain("sms_spam", "test"), ["spam"])
    copies = [
        one | {"text": f"{one['text']} ref {at}"} for at, one in enumerate(of(train, ["spam"])[:1] * 200)
    ]
    for records in (train, shuffled(train + copies, seed)):
        with trained(records) as nb:
            yield accuracy(labels(nb, spam), spam)


def just_taught(name, seed):
    """The share of wrong answers that one label turns."""
    test = plain(name, "test", seed, 1000)
    with trained(plain(name, "train", seed, 3000)) as nb:
        wrong = [
            record for record, label in zip(test, labels(nb, test), strict=True) if label != record["label"]
        ][:50]
        return fmean(nb.learn(record) and nb.tag(record["text"]).label == record["label"] for record in wrong)


def copies():
    def mean(measure, name):
        return f"{fmean(measure(name, seed) for seed in range(DRAWS)):.3f}"

    recalls = np.mean([list(beside_a_campaign(seed)) for seed in range(DRAWS)], axis=0)
    rows = [
        *(
            [f"A wrong answer that one label turns, `{name}`", mean(just_taught, name)]
            for name in ("banking77", "20news")
        ),
        *(
            [f"Precision for a target of 0.95 among copies, `{name}`", mean(among_copies, name)]
            for name in ("banking77", "ag_news")
        ),
        ["Spam recall without and with 200 near-copies of one spam", "{:.3f}, {:.3f}".format(*recalls)],
    ]
    table("Messages that come again", ["Measure", "stream_nb"], rows)
