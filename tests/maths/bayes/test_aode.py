"""`--likelihood aode` against the textbook's formula, which counts the records anew for every term."""

import math
import random
from statistics import fmean

import numpy as np
import pytest
from scipy.special import softmax

from stream_nb import Classifier, SettingsMismatch
from stream_nb.core import bounds
from stream_nb.core.errors import InvalidSetting
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.lifecycle.prune import prune
from stream_nb.lifecycle.verify import verify
from stream_nb.maths.bayes.counts import Variant
from stream_nb.model.state import read_model
from stream_nb.text.field_pairs import MOST_FIELDS
from stream_nb.tuning.held_out import hold_out
from tests.models import made_up, stored_table
from tests.oracles import Document, posterior

AODE = {"field_pairs": True, "likelihood": "aode"}


def textbook(records, query, alpha=1.0):
    """The probability of each label, from the categorical fields alone."""

    def count(label, having=(), with_field=None):
        return sum(
            record.get("weight", 1)
            for record in records
            if record["label"] == label
            and all(record["categorical"].get(name) == value for name, value in having)
            and (with_field is None or with_field in record["categorical"])
        )

    def chance(label, name, value, given=()):
        values = {record["categorical"].get(name) for record in records} - {None}
        return (count(label, [*given, (name, value)]) + alpha) / (
            count(label, given, name) + alpha * len(values)
        )

    known = [
        pair
        for pair in query["categorical"].items()
        if any(pair in r["categorical"].items() for r in records)
    ]
    joint = {
        label: count(label)
        * fmean(
            [
                chance(label, *parent)
                * math.prod(chance(label, *child, [parent]) for child in known if child != parent)
                for parent in known
            ]
            or [1]
        )
        for label in {record["label"] for record in records}
    }
    return {label: share / sum(joint.values()) for label, share in joint.items()}


def tables(count, seed=0):
    """The label mostly follows from two fields together. Any may be missing, and one has rare values."""
    rng, records = random.Random(seed), []
    for at in range(count):
        values = {"a": rng.randrange(3), "b": rng.randrange(3), "ab": rng.randrange(2)}
        label = "xyz"[(values["a"] + values["b"] + (rng.random() < 0.1)) % 3]
        values["far off"] = int(rng.expovariate(0.1))
        kept = {name: str(value) for name, value in values.items() if rng.random() < 0.85} or {"a": "0"}
        records.append({"id": f"{seed}-{at}", "categorical": kept, "label": label})
    return records


def weighted(records):
    return [record | {"weight": (1, 1, 3, 1, 20)[at % 5]} for at, record in enumerate(records)]


def assert_textbook(nb, store, records, alpha=1.0):
    queries = [*tables(20, seed=9), {"categorical": {"a": "new", "new": "1"}}]
    for query, prediction in zip(queries, nb.tag_many(queries), strict=True):
        assert prediction.probabilities == pytest.approx(textbook(records, query, alpha), abs=1e-9)
    assert verify(store) == []


@pytest.mark.parametrize("alpha", [1.0, 0.1])
def test_it_equals_the_textbook_after_corrections_and_retractions(connect, store, alpha):
    nb = connect(**AODE, alpha=alpha, weight_field="weight", allow_reused_ids=True)
    records = weighted(tables(90))
    nb.learn_many(records)
    assert_textbook(nb, store, records, alpha)

    relabelled = [record | {"label": "w"} for record in records[0::3]]
    rewritten = [new | {"id": old["id"]} for old, new in zip(records[1::3], tables(30, seed=1), strict=True)]
    nb.learn_many([{"id": record["id"], "label": "w"} for record in relabelled] + rewritten)
    nb.learn_many({"id": record["id"], "retract": True} for record in records[2::3])
    assert_textbook(nb, store, relabelled + rewritten, alpha)

    nb.learn_many({"id": record["id"], "retract": True} for record in relabelled + rewritten)
    assert not stored_table(store, "rows")


def test_it_stays_exact_through_expiry_merging_and_pruning(connect, store):
    nb, records = connect(**AODE, forget_after=50), tables(80)
    nb.learn_many(records)
    merge_labels(store, "x", "y")
    prune(store, keep=1)
    assert_textbook(nb, store, [r | {"label": r["label"].replace("x", "y")} for r in records[-50:]])


@pytest.mark.parametrize("cells", [20, 200], ids=["a record in blocks", "a few records a step"])
def test_small_steps_give_the_same_answers(connect, store, monkeypatch, cells):
    monkeypatch.setattr(bounds, "CELLS_PER_STEP", cells)
    monkeypatch.setattr(bounds, "PAIRED_RECORDS_PER_STEP", 7)
    (nb := connect(**AODE)).learn_many(records := tables(40))
    assert_textbook(nb, store, records)


def test_words_and_numbers_add_what_they_add_to_naive_bayes():
    def mixed(count, seed):
        others = made_up(count, seed=seed, fields=True)
        return [other | table for other, table in zip(others, tables(count, seed), strict=True)]

    records, queries = mixed(60, 0), mixed(10, 1)
    with Classifier(**AODE) as nb:
        nb.learn_many(records)
        predictions = nb.tag_many(queries)
    documents = [Document.of(record | {"categorical": {}}) for record in records]
    prior = textbook(records, {"categorical": {}})
    for query, prediction in zip(queries, predictions, strict=True):
        rest, values = posterior(documents, Document.of(query)), textbook(records, query)
        joint = np.array([rest[label] * values[label] / prior[label] for label in "xyz"])
        assert [prediction.probabilities[label] for label in "xyz"] == pytest.approx(
            joint / joint.sum(), abs=1e-9
        )


def test_other_likelihoods_ignore_the_pairs_and_configure_switches_a_running_scorer(connect, store):
    nb, records = connect(field_pairs=True), tables(60)
    nb.configure(likelihood="multinomial")
    nb.learn_many(records)
    plain = posterior(list(map(Document.of, records)), Document.of(records[0]))
    assert nb.tag(records[0]).probabilities == pytest.approx(plain, abs=1e-9)
    assert nb.info()["fields"]["categorical"] == ["a", "ab", "b", "far off"]
    connect().configure(likelihood="aode")
    assert_textbook(nb, store, records)
    connect().configure(likelihood="multinomial")
    assert nb.tag(records[0]).probabilities == pytest.approx(plain, abs=1e-9)


def test_an_awaited_message_has_its_pairs_counted_when_its_label_comes(connect, store):
    nb, records = connect(**AODE, await_labels="1d"), tables(40)
    nb.learn_many(records[:20])
    nb.tag_many(records[20:])
    nb.learn_many({"id": record["id"], "label": record["label"]} for record in records[20:])
    assert_textbook(nb, store, records)


def test_a_held_out_record_is_scored_as_if_it_had_never_been_learned(connect, store):
    connect(**AODE, weight_field="weight").learn_many(records := weighted(tables(100)))
    held = hold_out(store, read_model(store))
    found = softmax(held.score(Variant("aode"))[0], axis=1)
    others = (textbook(records[:at] + records[at + 1 :], record) for at, record in enumerate(records))
    expected = np.array([[shares[label] for label in "xyz"] for shares in others])
    distances = np.abs(found[:, None] - expected).max(axis=2)
    assert len(found) == 100
    assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < 1e-9


def exclusive_or(count, seed):
    """Beside six fields that tell nothing."""
    bits = np.random.default_rng(seed).integers(0, 2, (count, 8)).tolist()
    return [
        {"categorical": dict(zip("abcdefgh", row, strict=True)), "label": row[0] ^ row[1]} for row in bits
    ]


def test_it_learns_an_exclusive_or_that_naive_bayes_cannot_and_calibration_makes_it_surer():
    def tagged(**options):
        with Classifier(field_pairs=True, **options) as nb:
            nb.learn_many(exclusive_or(1000, seed=0))
            predictions = nb.tag_many(test := exclusive_or(300, seed=1))
        hits = [
            prediction.label == record["label"] for prediction, record in zip(predictions, test, strict=True)
        ]
        return fmean(hits), fmean(prediction.confidence for prediction in predictions)

    assert tagged(likelihood="multinomial")[0] < 0.6
    raw, calibrated = tagged(likelihood="aode"), tagged(likelihood="aode", calibrate=True)
    assert raw[0] == calibrated[0] > 0.95
    assert abs(calibrated[1] - calibrated[0]) < 0.03 < abs(raw[1] - raw[0])


@pytest.mark.parametrize("calibrate", [False, True])
def test_an_explanation_names_the_pair_and_leaves_no_remainder(calibrate):
    with Classifier(**AODE, calibrate=calibrate) as nb:
        nb.learn_many(exclusive_or(1000, seed=0))
        queries = [*exclusive_or(10, seed=1), {"categorical": {"a": 1, "b": 0, "c": "new"}}]
        predictions = nb.tag_many(queries, explain=True)
    for query, prediction in zip(queries, predictions, strict=True):
        why, shares, values = prediction.explanation, prediction.probabilities, query["categorical"]
        best = why["features"][0]
        assert (best["feature"], best["kind"]) == (f"a={values['a']} & b={values['b']}", "pair")
        assert why["gap"] == pytest.approx(math.log(shares[prediction.label] / shares[why["runner_up"]]))
        assert why["gap"] == pytest.approx(why["prior"] + sum(f["weight"] for f in why["features"]), abs=1e-9)


def test_only_the_first_fields_of_a_wide_record_are_paired(connect, store):
    def wide(value):
        return {"categorical": {f"f{at:03}": "same" if at < MOST_FIELDS else value for at in range(200)}}

    (nb := connect(**AODE)).learn_many([wide("p") | {"label": "x"}, wide("q") | {"label": "y"}])
    values, pairs = MOST_FIELDS + 2 * (200 - MOST_FIELDS), 3 * math.comb(MOST_FIELDS, 2)
    assert len(stored_table(store, "rows")) == values + pairs + 2  # and one for each record's whole content
    assert nb.tag_many([wide("p")], explain=True)[0].explanation["gap"] == pytest.approx(
        (200 - MOST_FIELDS) * math.log(2)
    )


def test_it_is_refused_without_field_pairs(connect):
    with pytest.raises(InvalidSetting, match="Add --field-pairs"):
        Classifier(likelihood="aode")
    (nb := connect()).learn_many(records := tables(10))
    with pytest.raises(SettingsMismatch, match="rebuild --field-pairs"):
        nb.configure(likelihood="aode")
    with pytest.raises(SettingsMismatch, match="rebuild --field-pairs"):
        connect(likelihood="aode").tag(records[0])
    with pytest.raises(SettingsMismatch, match="has field_pairs=False"):
        nb.configure(field_pairs=True)
