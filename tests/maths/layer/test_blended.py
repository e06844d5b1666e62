"""A model with a layer still learns at once, unlearns, and explains itself."""

import json
import random

import numpy as np
import pytest

from stream_nb import Classifier
from stream_nb.lifecycle.merge import merge_labels
from tests.models import assert_same_prediction, in_word_order, lettered, made_up

TRAIN, TEST = in_word_order(400), in_word_order(150, seed=1)


def layer(nb):
    return nb.info()["tuning"]["layer"]


def accuracy(nb, records=TEST):
    return np.mean([p.label == r["label"] for p, r in zip(nb.tag_many(records), records, strict=True)])


def assert_same_model(one, other):
    assert one.classes == other.classes
    assert one.predict_proba(TEST) == pytest.approx(other.predict_proba(TEST), abs=1e-9)


def log_odds(nb, text, first, second):
    shares = nb.tag(text).probabilities
    return np.log(shares[first] / shares[second])


@pytest.fixture
def blended(connect):
    nb = connect()
    nb.learn_many(TRAIN)
    assert layer(nb)["in_use"]
    return nb


def test_the_layer_learns_what_bayes_cannot_and_info_says_what_it_gained(blended, connect):
    assert accuracy(blended) > 0.88
    assert accuracy(connect(layer="off")) < 0.75
    assert layer(blended)["blended"]["accuracy"] > layer(blended)["without"]["accuracy"] + 0.15
    assert blended.info()["tuning"]["accuracy"] == layer(blended)["blended"]["accuracy"]


def test_it_can_be_turned_off_and_on_for_every_process(blended, connect, store):
    without = connect(layer="off").predict_proba(TEST)
    blended.configure(layer="off")
    assert not layer(blended)["in_use"]
    assert connect().predict_proba(TEST) == pytest.approx(without)
    assert not [key for notes in store.scan("notes") for key in notes if key.startswith(b"layer/")]
    blended.configure(layer="auto")
    assert accuracy(connect()) > 0.88


def test_a_named_likelihood_stays_the_textbook_model(blended, connect):
    with Classifier(likelihood="multinomial") as textbook:
        textbook.learn_many(TRAIN)
        assert_same_model(connect(likelihood="multinomial"), textbook)


def test_it_is_left_out_where_it_does_not_help():
    rng = random.Random(0)
    with Classifier() as nb:
        nb.learn_many(record | {"label": rng.choice("ab")} for record in made_up(400))
        assert (layer(nb)["in_use"], "does not clearly help" in layer(nb)["reason"]) == (False, True)


def test_it_learns_from_bins_of_numbers_and_from_categories():
    def records(seed):
        rng = random.Random(seed)
        for amount in (rng.uniform(1, 256) for _ in range(900)):
            fields = {"numeric": {"amount": amount}, "categorical": {"via": rng.choice("xy")}}
            yield fields | {"label": int(np.log2(amount)) % 2}

    with Classifier() as nb, Classifier(layer="off") as plain:
        nb.learn_many(records(0))
        plain.learn_many(records(0))
        assert accuracy(nb, list(records(1))) > 0.97
        assert accuracy(plain, list(records(1))) < 0.9


def test_a_label_acts_at_once_and_as_strongly_as_without_the_layer(blended, connect):
    text, both = "w7 w30 m0 m1 m2", (blended, connect(layer="off"))
    before = [log_odds(nb, text, "b", "a") for nb in both]
    blended.learn(f"{text} w2", "b", id="new")  # the very same text would also count as taught
    with_layer, without = (log_odds(nb, text, "b", "a") - old for nb, old in zip(both, before, strict=True))
    assert with_layer == pytest.approx(without)
    assert with_layer > 0
    blended.retract("new")
    assert log_odds(blended, text, "b", "a") == pytest.approx(before[0])


@pytest.mark.parametrize(("label", "records"), [("new", 100), ("a", 200)], ids=["new", "doubled"])
def test_a_large_class_that_the_layer_does_not_know_leads_as_it_does_under_bayes(
    blended, connect, label, records
):
    blended.tune(freeze=True)
    blended.learn_many({"text": f"fresh w{n % 9}", "label": label} for n in range(records))
    for text in ("fresh w1 m1 m2 m0", "w2 w5 m2 m0 m1"):
        leads = []
        for nb in (blended, connect(layer="off")):
            shares = nb.tag(text).probabilities
            leads.append(shares.pop(label) / max(shares.values()))
        assert leads[0] == pytest.approx(leads[1])


def change_nothing(nb, store):
    pass


def add_a_class(nb, store):
    nb.learn_many(["w1 fresh m0", "w2 fresh"], ["new", "new"])


def lose_a_class(nb, store):
    nb.learn_many({"id": record["id"], "retract": True} for record in TRAIN if record["label"] == "c")


def merge_two_classes(nb, store):
    nb.learn_many(["w1 fresh", "w2"], ["d", "e"])
    merge_labels(store, "a", "d")


@pytest.mark.parametrize("change", [change_nothing, add_a_class, lose_a_class, merge_two_classes])
def test_one_text_a_batch_and_the_explanation_agree(blended, store, change):
    blended.tune(freeze=True)
    change(blended, store)
    texts = [*(record["text"] for record in TEST[:25]), "fresh w1 w1 m0 m1", "never seen", ""]
    for text, in_batch in zip(texts, blended.tag_many(texts, explain=True), strict=True):
        assert_same_prediction(blended.tag(text), in_batch)
        why, (first, second, *_) = in_batch.explanation, in_batch.probabilities.values()
        assert why["gap"] == pytest.approx(np.log(first / second), abs=1e-9)
        assert why["remainder"] == pytest.approx(0, abs=1e-6)
        assert {part["feature"] for part in why["features"]} <= {*text.split(), "(taught)"}


def test_after_a_retraction_and_a_refit_it_is_as_if_the_records_had_never_been_learned(blended):
    wrong = [record | {"label": "a"} for record in in_word_order(150, seed=2)]
    blended.learn_many([*wrong, {"id": "odd", "text": "secret word", "label": "gone"}])
    with Classifier() as clean:
        clean.learn_many(TRAIN)
        assert accuracy(blended) < accuracy(clean)
        blended.learn_many({"id": record["id"], "retract": True} for record in [*wrong, {"id": "odd"}])
        blended.tune()
        assert_same_model(blended, clean)


@pytest.mark.parametrize("has_ids", [True, False])
def test_the_same_records_give_the_same_model_in_any_order_entrance_and_store(
    connect, cli, tmp_path, has_ids
):
    records = TRAIN if has_ids else [{"text": one["text"], "label": one["label"]} for one in TRAIN]
    (tmp_path / "train.jsonl").write_text("\n".join(map(json.dumps, records)))
    cli.run("learn", "train.jsonl")
    nb, backwards = connect(), records[::-1]
    for start in range(0, len(records), 130):
        nb.learn_many(backwards[start : start + 130])
    nb.tune()
    with Classifier(f"sqlite:///{tmp_path}/stream-nb.db") as from_file:
        assert layer(from_file)["in_use"]
        assert_same_model(nb, from_file)


def test_a_field_that_starts_to_vary_after_the_refit_does_not_swamp_the_layer(connect):
    def with_price(records, spread):
        rng = random.Random(0)
        return [record | {"numeric": {"price": rng.gauss(0, spread)}} for record in records]

    nb = connect()
    nb.learn_many(with_price(TRAIN, 1e-3))
    nb.tune(freeze=True)
    nb.learn_many(with_price(in_word_order(90, seed=3), 1))
    assert accuracy(nb, with_price(TEST, 1)) > 0.85


def test_a_phrase_that_one_record_had_counts_where_such_phrases_tell_the_class():
    """Each word is as common in one class as in the other, and each phrase is in only two records."""
    draw = random.Random(0)
    phrases = [f"{lettered(first)}x {lettered(second)}y" for first in range(30) for second in range(30)]
    records = [{"text": phrase, "label": draw.choice("ab")} for phrase in phrases]
    twice, once = records[:600], records[600:]
    others = {label: [one["text"] for one in twice if one["label"] == label] for label in "ab"}
    longer = [one | {"text": " ".join([one["text"], *draw.sample(others[one["label"]], 2)])} for one in once]
    with Classifier() as nb:
        nb.learn_many(twice + longer)
        assert accuracy(nb, once) > 0.9
