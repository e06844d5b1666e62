"""Accuracy on what people really send: footers, quotes, mail, disguises and padding."""

import random
import shutil
import subprocess
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.first_labels import trained
from benchmarks.measure import accuracy, shuffled, table, texts
from stream_nb import Classifier
from stream_nb.core.settings import InputFields
from stream_nb.formats.mail import mail_object
from tests.datasets import load
from tests.messages import FOOTERS, LEET, QUOTES, as_mail, in_leet, quoting, raw_mails, with_image

SETS = {"banking77": "en", "ag_news": "en", "waimai_10k": "zh", "thucnews_titles": "zh"}
LEARNED, ASKED = 3000, 1000
FIRST, BLOCK, RATE, PADDING = 1500, 500, 0.001, 300


def with_footer(records, footer, seed):
    """Ten records of one class have it."""
    label = random.Random(seed).choice(records)["label"]
    chosen = [at for at, record in enumerate(records) if record["label"] == label][:10]
    return [one | {"text": one["text"] + footer} if at in chosen else one for at, one in enumerate(records)]


def shares(name, language):
    """For each change to the asked messages, the accuracies with it, as shares of that without."""
    train, test = shuffled(load(name, "train"))[:LEARNED], shuffled(load(name, "test"))[:ASKED]
    asked, draw = texts(test), random.Random(0)
    earlier = [
        draw.choice([one for one in test if one["label"] != record["label"]])["text"] for record in test
    ]

    def share(nb, changed):
        found, plain = ([one.label for one in nb.tag_many(some, top=1)] for some in (changed, asked))
        return accuracy(found, test) / accuracy(plain, test)

    with trained(train) as nb:
        yield [share(nb, [text + footer for text in asked]) for footer in FOOTERS[language]]
        seen = []
        for seed, footer in enumerate(FOOTERS[language]):
            with trained(with_footer(train, footer, seed)) as other:
                seen.append(share(other, [text + footer for text in asked]))
        yield seen
        yield [
            share(nb, [quoting(*both, form) for both in zip(asked, earlier, strict=True)])
            for form in QUOTES[language]
        ]
        yield [share(nb, [as_mail(text).as_string() for text in asked])]
        yield [share(nb, [with_image(text, seed) for seed, text in enumerate(asked)])]


def parts():
    changes = (
        "An unseen footer",
        "One that ten records of one class had",
        "A quoted message of another class",
        "In a base64 mail",
        "With an inline image",
    )
    columns = [list(shares(*pair)) for pair in SETS.items()]
    rows = [
        [change, *(f"{fmean(one):.3f}" + f" ({min(one):.3f})" * (len(one) > 1) for one in found)]
        for change, *found in zip(changes, *columns, strict=True)
    ]
    title = "Accuracy as a share of that on the bare text: the mean over the forms, and the worst"
    table(title, ["Change", *(f"`{name}`" for name in SETS)], rows)


def disguises():
    test = load("sms_spam", "test")
    spam, ham = ([one["text"] for one in test if one["label"] == label] for label in ("spam", "ham"))
    with trained(load("sms_spam", "train")) as nb:

        def answered(label, changed):
            return fmean(one.label == label and one.status == "ok" for one in nb.tag_many(changed))

        def disguised(spelling, share):
            changed = [in_leet(text, spelling, share, at) for at, text in enumerate(spam)]
            return f"{answered('spam', changed) / answered('spam', spam):.3f}"

        def padded(gap, words):
            changed = [text + gap + padding(ham, words, at) for at, text in enumerate(spam)]
            return f"{answered('ham', changed):.3f}"

        rows = [[f"`{one[1]}` for `{one[0]}`", disguised(one, 0.3), disguised(one, 1)] for one in LEET]
        title = "Spam recall on `sms_spam` in disguise, as a share of that without"
        table(title, ["Disguise", "30% of the words", "All words"], rows)
        gaps = {"In a new paragraph": "\n\n", "In the same line": " "}
        rows = [[name, *(padded(gap, words) for words in (15, 60, PADDING))] for name, gap in gaps.items()]
        title = "Spam of `sms_spam` with ham appended: the share that is `ok` ham"
        table(title, ["Ham", "15 words", "60", str(PADDING)], rows)


def padding(ham, words, seed):
    draw, found = random.Random(seed), []
    while len(found) < words:
        found += draw.choice(ham).split()
    return " ".join(found[:words])


def recall_at(rate, scores, is_spam):
    """At the threshold that hindsight chooses."""
    scores = np.array(scores)
    return np.mean(scores[is_spam] > np.sort(scores[~is_spam])[-1 - int(rate * (~is_spam).sum())])


def recalls(scores, is_spam):
    """At `RATE`, and the mean over twenty rates up to five times that, which is far steadier."""
    mean = fmean(recall_at(rate, scores, is_spam) for rate in np.linspace(RATE / 4, 5 * RATE, 20))
    return f"{recall_at(RATE, scores, is_spam):.3f}", f"{mean:.3f}"


def in_time_order(mails, flipped=0.0):
    """Yields each block with the model that has learned all before it, with that share of wrong labels."""
    draw, other = random.Random(0), {"ham": "spam", "spam": "ham"}
    labels = [other[label] if draw.random() < flipped else label for label, _ in mails]
    with Classifier(max_false_positives={"spam": RATE}) as nb:
        for start, stop in zip([0, *(edges := range(FIRST, len(mails), BLOCK))], edges, strict=False):
            nb.learn_many([text for _, text in mails[start:stop]], labels[start:stop])
            yield nb, mails[stop : stop + BLOCK]


def bogofilter(mails):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{at}.eml") for at in range(len(mails))]
        for path, (_, raw) in zip(paths, mails, strict=True):
            path.write_bytes(raw)

        def run(option, places):
            command = ["bogofilter", "-C", "-d", folder, option, "-B", *(paths[at] for at in places)]
            return subprocess.run(command, capture_output=True, text=True, check=False).stdout.splitlines()

        for start, stop in zip([0, *(edges := range(FIRST, len(mails), BLOCK))], edges, strict=False):
            for label, option in ("spam", "-s"), ("ham", "-n"):
                if places := [at for at in range(start, stop) if mails[at][0] == label]:
                    run(option, places)
            yield from (
                float(line.split()[-1]) for line in run("-TT", range(stop, min(stop + BLOCK, len(mails))))
            )


def mail():
    raw = raw_mails()
    mails = [(label, mail_object(one, InputFields())["text"]) for label, one in raw]
    is_spam = np.array([label == "spam" for label, _ in mails[FIRST:]])
    ham = [text.partition("\n\n")[2] for label, text in mails[:FIRST] if label == "ham"]
    rows = []
    for flipped in (0, 0.05):
        answers, padded = [], []
        for nb, block in in_time_order(mails, flipped):
            answers += nb.tag_many([text for _, text in block])
            spam = [text for label, text in block if label == "spam"]
            padded += nb.tag_many([f"{text}\n\n{padding(ham, PADDING, at)}" for at, text in enumerate(spam)])
        odds = [
            np.log(one.probabilities["spam"] + 1e-300) - np.log(one.probabilities["ham"] + 1e-300)
            for one in answers
        ]
        is_caught = np.array([one.label == "spam" and one.status == "ok" for one in answers])
        figures = f"{is_caught[~is_spam].mean():.2%}", f"{is_caught[is_spam].mean():.3f}"
        passed = fmean(one.label == "ham" and one.status == "ok" for one in padded)
        name = "stream_nb" + f", {flipped:.0%} of labels flipped" * bool(flipped)
        rows.append([name, *recalls(odds, is_spam), *figures, f"{passed:.3f}"])
    if shutil.which("bogofilter"):
        rows.append(["bogofilter", *recalls(list(bogofilter(raw)), is_spam), "", "", ""])
    else:
        rows.append(["bogofilter", "not installed", "", "", "", ""])
    header = [
        "Filter",
        "Recall at 0.1%",
        "Mean recall up to 0.5%",
        f"False positives under `spam={RATE}`",
        "Recall under it",
        f"`ok` ham with {PADDING} words of ham",
    ]
    table(f"Raw `spamassassin` in time order: {FIRST:,} learned, then blocks of {BLOCK}", header, rows)
