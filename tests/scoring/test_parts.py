"""A message's own words count most, and all that is exact stays so."""

import random

import numpy as np
import pytest

from stream_nb import Classifier, StreamNBError
from stream_nb.maths.weighing import Worth
from stream_nb.model.meta import variant_of
from stream_nb.model.state import read_model
from stream_nb.store import open_store
from stream_nb.tuning.held_out import hold_out
from tests.datasets import load
from tests.messages import FOOTERS, LEET, QUOTES, as_mail, in_leet, quoting, with_image
from tests.models import connect, made_up, store, stored_table  # noqa: F401

NOTICE = "\n\nplease ignore this mail if it is not meant for you"


def threads(count, seed=0, quoted="any"):
    """Made-up records with a quote of any class, or of their own, and some with a notice."""
    records, draw = made_up(2 * count, seed=seed), random.Random(seed)
    for record in records[:count]:
        earlier = draw.choice(
            [one for one in records[count:] if quoted == "any" or one["label"] == record["label"]]
        )
        record["text"] += f"\n> {earlier['text']}" + NOTICE * (draw.random() < 0.3)
    return [record | {"id": at} for at, record in enumerate(records[:count])]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "language"), [("banking77", "en"), ("waimai_10k", "zh")])
def test_footers_quotes_and_encodings_cost_hardly_any_accuracy(name, language):
    draw = random.Random(7)
    train, test = draw.sample(load(name, "train"), 2500), draw.sample(load(name, "test"), 300)
    asked = [record["text"] for record in test]
    earlier = [draw.choice([one for one in test if one["label"] != its["label"]])["text"] for its in test]
    seen, *unseen = FOOTERS[language]
    for record in [one for one in train if one["label"] == train[0]["label"]][:10]:
        record["text"] += seen
    with Classifier() as nb:
        nb.learn_many(train)

        def accuracy(texts):
            return np.mean(
                [one.label == its["label"] for one, its in zip(nb.tag_many(texts), test, strict=True)]
            )

        plain = accuracy(asked)
        for footer in (seen, *unseen):
            assert accuracy([text + footer for text in asked]) >= 0.95 * plain, footer
        for form in QUOTES[language]:
            assert (
                accuracy([quoting(*both, form) for both in zip(asked, earlier, strict=True)]) >= 0.95 * plain
            )
        assert accuracy([as_mail(text).as_string() for text in asked]) >= 0.97 * plain
        assert accuracy([with_image(text, size=3000) for text in asked]) >= 0.97 * plain


@pytest.mark.slow
def test_disguised_spam_is_still_found():
    spam = [record["text"] for record in load("sms_spam", "test") if record["label"] == "spam"]
    with Classifier() as nb:
        nb.learn_many(load("sms_spam", "train"))
        plain, *disguised = (
            sum(one.label == "spam" for one in nb.tag_many(texts))
            for texts in (spam, *([in_leet(text, spelling) for text in spam] for spelling in LEET))
        )
    assert min(disguised) >= 0.97 * plain


@pytest.mark.slow
@pytest.mark.parametrize("gap", ["\n\n", " "])
def test_spam_that_is_padded_with_ham_is_seldom_ok_as_ham(gap):
    test, draw = load("sms_spam", "test"), random.Random(1)
    spam, ham = ([one["text"] for one in test if one["label"] == label] for label in ("spam", "ham"))
    with Classifier() as nb:
        nb.learn_many(load("sms_spam", "train"))
        padded = nb.tag_many([text + gap + " ".join(draw.sample(ham, 20)) for text in spam])
        long_ham = nb.tag_many([gap.join(draw.sample(ham, 5)) for _ in range(200)])
    assert np.mean([(one.label, one.status) == ("ham", "ok") for one in padded]) <= 0.25
    assert np.mean([(one.label, one.status) == ("ham", "ok") for one in long_ham]) >= 0.95


def kinds(nb, text):
    return [(part["kind"], part["weight"] >= 0.15) for part in nb.explain(text).explanation["parts"]]


def test_a_shared_paragraph_is_boilerplate_but_a_campaign_and_a_common_question_are_not():
    campaign, question = "win a big cash prize today\n\nsend your bank details now", "where is my new card"
    with Classifier() as nb:
        nb.learn_many(made_up(40))
        nb.learn_many(
            [campaign] * 3 + [f"{question}\n\nyours, person {name} of the firm" for name in "xyz"],
            [*"aaabbb"],
        )
        assert kinds(nb, f"w1 w2 w3{NOTICE}")[1] == ("text", False)
        nb.learn(f"w0 w3 w6 w9 w12{NOTICE}", "a", id="shared")
        assert kinds(nb, f"w1 w2 w3{NOTICE}") == [("text", True), ("boilerplate", False)]
        assert [kind for kind, _ in kinds(nb, campaign)] == ["text", "text"]
        assert nb.tag(question + NOTICE).label == "b"
        nb.retract("shared")
        assert kinds(nb, f"w1 w2 w3{NOTICE}")[1] == ("text", False)


@pytest.mark.parametrize(("quoted", "is_raised"), [("any", False), ("own", True)])
def test_quotes_are_worth_what_held_out_records_show(quoted, is_raised):
    with Classifier() as nb:
        nb.learn_many(threads(600, quoted=quoted))
        assert (nb.info()["tuning"]["parts"]["quote"] > Worth().quote) == is_raised


@pytest.mark.parametrize(
    "options", [{}, {"ngrams": 2}, {"weighting": "binary"}, {"unfamiliar": 0.05}], ids=str
)
def test_one_message_a_batch_and_the_explanation_agree(options):
    asked = [one["text"] for one in threads(20, seed=5)] + ["w1", "", " ".join(["w1 w2 w4"] * 30), "> w2"]
    records = [{"text": text, "categorical": {"via": "web"}} for text in asked[:3]] + asked
    with Classifier(**options) as nb:
        nb.learn_many(
            [
                one | {"text": f"m{at % 3} m{(at + 1) % 3} {one['text']}", "label": "abc"[at % 3]}
                for at, one in enumerate(threads(300))
            ]
        )
        for record, together in zip(records, nb.tag_many(records, explain=True), strict=True):
            alone, said = nb.tag(record), together.explanation
            assert (alone.probabilities, alone.status) == (
                pytest.approx(together.probabilities),
                together.status,
            )
            best, second = list(together.probabilities.values())[:2]
            assert said["gap"] == pytest.approx(np.log(best / second))
            if len(said["features"]) < 50:
                assert said["remainder"] == pytest.approx(0, abs=1e-6)


def test_a_held_out_score_is_that_of_a_model_without_the_record(tmp_path):
    records, url = threads(60), f"sqlite:///{tmp_path}/m.db"
    with Classifier(url, max_staleness=0, calibrate=False, alpha=1) as nb, open_store(url) as opened:
        nb.learn_many(records)
        nb.tune(freeze=True)
        model = read_model(opened, histograms=True)
        held = hold_out(opened, model)
        held.weigh(model.meta.tuning.worth)
        scores = held.bayes(variant_of(model.settings, model.meta.tuning)).scores
        for key, joint in list(zip(held.sample.keys, scores, strict=True))[:15]:
            nb.retract((record := records[int(key)])["id"])
            # The typical record's length and cover still include the held-out one, so it is not quite equal.
            assert nb.predict_proba([record["text"]])[0] == pytest.approx(
                np.exp(joint) / np.exp(joint).sum(), abs=0.03
            )
            nb.learn(record)


def test_a_named_likelihood_counts_every_part_in_full():
    with Classifier(likelihood="multinomial") as nb:
        nb.learn_many(threads(50))
        assert nb.tag("w1 w2\n> w3\n-- \nw4").probabilities == pytest.approx(
            nb.tag("w1 w2 w3 w4").probabilities
        )


def test_retraction_erase_and_prune_take_back_the_rows_of_every_part(connect, store):  # noqa: F811
    nb = connect(weight_field="n")
    nb.learn_many(threads(20))
    before = {key: row[7:] for key, row in stored_table(store, "rows").items()}  # without their versions
    more = [as_mail(f"unique words here{NOTICE}\n-- \nJo").as_string(), f"others\n\nothers{NOTICE}"]
    nb.learn_many([{"id": f"m{at}", "text": text, "label": "a", "n": 3} for at, text in enumerate(more)])
    nb.learn(id="m0", label="b")
    assert nb.verify()["ok"] and nb.info()["fields"] == {"numeric": [], "categorical": []}
    nb.retract("m0")
    nb.erase(id="m1")
    assert {key: row[7:] for key, row in stored_table(store, "rows").items()} == before
    nb.prune(min_count=2)
    assert 0 < sum(b"part" in key for key in stored_table(store, "rows")) < 10
    nb.revert(label="a")
    assert nb.verify()["ok"]


def test_a_number_can_be_erased_only_where_the_text_was_kept():
    for keep_text in (False, True):
        with Classifier(keep_text=keep_text) as nb:
            nb.learn_many(["order 48213907", "order 55500011"], ["a", "b"])
            if keep_text:
                assert nb.erase(contains="48213907")["erased"] == 1 and nb.classes == ["b"]
            else:
                with pytest.raises(StreamNBError, match="cannot tell which records"):
                    nb.erase(contains="48213907")


@pytest.mark.parametrize(
    ("old", "change"),
    [
        ({"tokenizer_version": 2, "keep_text": True}, {"tokenizer_version": 3}),
        ({}, {"ngrams": 2, "stem": "english"}),
    ],
)
def test_a_rebuilt_model_equals_one_that_learned_the_records(old, change):
    records = [one | {"text": as_mail(one["text"]).as_string(), "tokens": ["t"]} for one in threads(30)]
    with Classifier(**old) as nb, Classifier(**old | change) as fresh:
        nb.learn_many(records)
        fresh.learn_many(records)
        nb.rebuild(**change)
        nb.promote()
        assert nb.predict_proba(records) == pytest.approx(fresh.predict_proba(records))
