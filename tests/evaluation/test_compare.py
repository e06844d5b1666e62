import random
from collections import Counter

import pytest
from scipy.stats import multinomial

from stream_nb import Classifier
from stream_nb.core.errors import InvalidSetting, StreamNBError, UnknownModel
from stream_nb.core.settings import Choices, ModelOptions
from stream_nb.evaluation.compare import compare, interval
from stream_nb.evaluation.report import class_rows
from stream_nb.evaluation.runs import holdout, numbered
from stream_nb.formats.parsing import RecordParser
from stream_nb.lifecycle import reading
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.lifecycle.rebuild import rebuild
from stream_nb.lifecycle.switch import promote
from stream_nb.model.state import read_model
from stream_nb.store import open_store
from stream_nb.tuning import held_out, tuner
from tests.models import in_word_order, made_up, own_scoring, stored_table
from tests.sentence_models import write_model


def cases(records):
    return numbered(RecordParser().parse_many(records))


def compared(store, records=None, role="candidate", options=None, **more):
    other = store.sibling(f"{store.name}@{role}")
    return compare(store, other, records and cases(records), options or ModelOptions(), **more)


def without_each(records, **options):
    """Each record's prediction by a model that has learned all the others."""
    with Classifier(None, max_staleness=0, **options) as nb:
        nb.learn_many(records)
        for record in records:
            nb.learn({"id": record["id"], "retract": True})
            yield nb.tag(record)
            nb.learn(record)


def accuracy_without_each(records, **options):
    answers = without_each(records, **options)
    return sum(p.label == r["label"] for r, p in zip(records, answers, strict=True)) / len(records)


@pytest.mark.parametrize("records", [10, 30, 100])
@pytest.mark.parametrize(("up", "down"), [(0.01, 0.01), (0.05, 0.001), (0.1, 0.03), (0.3, 0.2), (0.6, 0.02)])
def test_the_interval_covers_the_truth_also_for_small_counts(records, up, down):
    counts = [(g, lost, records - g - lost) for g in range(records + 1) for lost in range(records + 1 - g)]
    ends = [interval(gained, lost, records) for gained, lost, _ in counts]
    covering = [count for count, (low, high) in zip(counts, ends, strict=True) if low <= up - down <= high]
    coverage = multinomial.pmf(covering, records, [up, down, 1 - up - down]).sum()
    assert coverage > 0.93
    assert coverage < 0.97 or records * down < 10


def test_on_a_file_it_agrees_with_evaluate_and_changes_nothing(nb, store):
    nb.learn_many(in_word_order(300))
    rebuild(store, Choices.of({"ngrams": 2}))
    odd = [{"text": "m0"}, {"text": "m0", "label": "a", "label_source": "auto"}, {"id": 1, "retract": True}]
    unlearned = [one | {"text": one["text"] + " unheard"} for one in in_word_order(200, seed=1)]
    test, rejects = [*unlearned, {"text": "m0", "label": "new"}, *odd], []
    version = read_model(store).version
    found = compared(store, test, reject=lambda case, error: rejects.append((case.line, error.reason)))

    boards = [holdout(one, cases(test), ModelOptions()) for one in (store, store.in_role("candidate"))]
    figures = [board.summary() for board in boards]
    assert (found["source"], found["documents"], found["notices"]) == ("file", 201, [])
    assert found["accuracy"] == [each["accuracy"] for each in figures]
    assert 0 < found["interval"][0] < found["difference"] < found["interval"][1]
    assert found["difference"] == pytest.approx(found["accuracy"][1] - found["accuracy"][0])
    for label, shown in found["classes"].items():
        assert shown["recall"] == [each["classes"][label]["recall"] for each in figures]
    changes = [abs(shown["difference"]) for shown in found["classes"].values()]
    assert changes == sorted(changes, reverse=True)
    assert rejects == [(202, "missing_label")]
    assert (read_model(store).version, any(store.scan("awaiting"))) == (version, False)


@pytest.mark.parametrize(
    ("named", "scoring"),
    [
        (True, {"likelihood": "multinomial"}),
        (False, {"likelihood": "bernoulli", "alpha": 0.3}),
        (True, {"likelihood": "complement", "prior": "a=0.7"}),
    ],
)
def test_on_the_ledger_each_record_is_scored_as_if_never_learned(nb, store, named, scoring):
    records = made_up(70, fields=True)
    for record in records:
        record.pop("numeric", None)
    records += [{"id": "x", "text": "w1", "label": "lone"}, {"id": "y", "text": "unheard", "label": "b"}]
    nb.learn_many([record | {"id": record["id"] if named else None} for record in records])
    nb.configure(**scoring)
    rebuild(store, Choices.of({"ngrams": 2}))
    found = compared(store)
    assert (found["source"], found["documents"]) == ("ledger", len(records))
    assert found["accuracy"] == [accuracy_without_each(records, ngrams=n, **scoring) for n in (1, 2)]


def test_records_that_balancing_left_out_count_too(nb, store, monkeypatch):
    records = made_up(400, labels="aaaaaaab")
    nb.learn_many(records)
    # Balancing takes records as they come, and each Redis process scans in an order of its own.
    ledger = dict(sorted(stored_table(store, "ledger").items()))
    with monkeypatch.context() as patch:
        patch.setattr(reading, "steps", lambda *_: [reading.Step(read_model(store), ledger)])
        rebuild(store, Choices(), "under")
    found, fresh = compared(store), compared(store, made_up(2000, seed=1, labels="aaaaaaab"))
    sizes = Counter(record["label"] for record in records)
    assert {label: shown["support"] for label, shown in found["classes"].items()} == sizes
    assert found["classes"]["b"]["difference"] > 0 > found["classes"]["a"]["difference"]
    assert found["interval"][0] < fresh["difference"] < found["interval"][1]

    promote(store)
    assert compared(store, role="previous")["accuracy"] == found["accuracy"][::-1]

    # Where only some can be held out, those that need not be are cut short with them.
    monkeypatch.setattr(held_out, "_LEAST", 40)
    monkeypatch.setattr(held_out, "_CELLS", 1)
    assert compared(store, role="previous")["documents"] == 40


def test_the_layer_counts_out_of_fold(connect, store):
    connect().learn_many(in_word_order(500))
    rebuild(store, Choices.of({"ngrams": 2}))
    connect().tune()
    assert connect().info()["tuning"]["layer"]["in_use"]
    fresh = in_word_order(1500, seed=1)
    for options in (ModelOptions(), own_scoring(layer="off"), own_scoring(alpha=0.5)):
        found, expected = compared(store, options=options), compared(store, fresh, options=options)
        assert found["documents"] == 500
        assert found["accuracy"] == pytest.approx(expected["accuracy"], abs=0.06)


def test_labels_that_are_noise_are_not_found_to_be_learned(connect, store):
    rng = random.Random(0)
    connect().learn_many(
        [{"text": f"own{n} twin{n} w{n % 7}", "label": rng.choice("ab")} for n in range(400)]
    )
    rebuild(store, Choices.of({"ngrams": 2}))
    assert max(compared(store)["accuracy"]) < 0.6


def test_embeddings_count_also_where_no_word_is_known(connect, store, tmp_path):
    folder = str(write_model(tmp_path / "sentences"))
    records = [{"id": f"{w}{n}", "text": f"{w}{n}", "label": "abcde"[n % 5]} for n in range(20) for w in "ws"]
    connect(keep_text=True).learn_many(records)
    rebuild(store, Choices.of({"embeddings": folder}))
    expected = [accuracy_without_each(records), accuracy_without_each(records, embeddings=folder)]
    assert compared(store)["accuracy"] == expected
    assert expected[0] < expected[1]


def test_a_candidate_that_is_behind_is_named_and_not_blamed_for_a_merge(nb, store):
    nb.learn_many(made_up(60))
    rebuild(store, Choices())
    nb.configure(min_confidence=0.1)
    assert compared(store)["notices"] == []
    nb.learn_many(made_up(20, seed=1))
    merge_labels(store, "c", "b")
    found = compared(store)
    assert "@candidate' lacks the latest feedback" in found["notices"][0]
    assert (found["documents"], set(found["classes"])) == (60, {"a", "b"})
    assert compared(store, [{"text": "w2 w5 w2 w5", "label": "b"}])["accuracy"] == [1, 1]


def test_what_cannot_be_compared_gets_a_clear_message(nb, store):
    nb.learn_many(made_up(29))
    with pytest.raises(UnknownModel, match="has no candidate"):
        compared(store)
    rebuild(store, Choices())
    with pytest.raises(StreamNBError, match="share 29 human-labelled records, and comparing takes 30"):
        compared(store)
    with pytest.raises(StreamNBError, match="nothing to compare on"):
        compared(store, [{"text": "w1"}])
    with pytest.raises(InvalidSetting, match="Both models are"):
        compare(store, store, None, ModelOptions())


def test_tuning_gives_the_held_out_scores_that_its_figures_come_from(tmp_path):
    records = {record["id"].encode(): record for record in in_word_order(400)}
    with Classifier(url := f"sqlite:///{tmp_path}/m.db") as nb, open_store(url) as store:
        nb.learn_many(list(records.values()))
        model = read_model(store)
        tuning, layer, held = tuner.tune(store, model, model.settings)
    assert layer is not None
    assert [held.labels[at] for at in held.truth.argmax(axis=1)] == [
        records[key]["label"] for key in held.keys
    ]
    hits = held.probabilities.argmax(axis=1) == held.truth.argmax(axis=1)
    assert hits[held.has_evidence].mean() == tuning.accuracy


def test_a_class_that_the_records_lack_is_left_out_of_macro_f1_and_the_weakest():
    with Classifier(likelihood="multinomial") as nb:
        nb.learn_many(["win", "lunch", "parcel"], ["spam", "ham", "delivery"])
        summary = nb.evaluate(["win now", "win big", "win cash", "a parcel"], ["spam"] * 4)
    assert summary["macro_f1"] == pytest.approx(6 / 7)
    assert [row[0] for row in class_rows(summary)] == ["spam"]
