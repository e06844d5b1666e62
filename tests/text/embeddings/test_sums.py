"""The class sums of the vectors equal those of the records in force, whatever has happened."""

import numpy as np
import pytest

from stream_nb import Classifier
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.lifecycle.prune import prune
from stream_nb.lifecycle.snapshot import export_snapshot, import_snapshot
from stream_nb.lifecycle.verify import verify
from stream_nb.model.state import read_model
from stream_nb.store import open_store
from stream_nb.store.protocol import Cells
from stream_nb.text.embeddings.encoder import Encoder
from stream_nb.text.vectors import OFFSET, dimension_keys
from tests.models import tally
from tests.sentence_models import DIMENSIONS, on_topics, vector_of


def assert_sums(store, records):
    model = read_model(store)
    rows = model.rows(store.read({"rows": dimension_keys(DIMENSIONS)}).values["rows"])
    assert model.labels == sorted({record["label"] for record in records})
    for column, label in enumerate(model.labels):
        own = [(r["text"], r.get("times", 1)) for r in records if r["label"] == label and "text" in r]
        expected = sum((times * vector_of(text) for text, times in own), np.zeros(DIMENSIONS))
        assert set(rows.documents[:, column]) == {sum(times for _, times in own)}
        assert (rows.occurrences - OFFSET * rows.documents)[:, column].tolist() == expected.tolist()
    assert verify(store) == []


@pytest.mark.parametrize("count", [12, 600], ids=["small commit", "large commit"])
def test_corrections_and_retractions_are_exact(connect, store, folder, count):
    nb, records = connect(embeddings=folder, likelihood="bernoulli"), on_topics(count)
    nb.learn_many(records)
    assert_sums(store, records)

    relabelled = [record | {"label": "e"} for record in records[0::3]]
    rewritten = [record | {"text": record["text"] + " s9"} for record in records[1::3]]
    nb.learn_many([{"id": record["id"], "label": "e"} for record in relabelled])
    nb.learn_many(rewritten)
    nb.learn_many([{"id": record["id"], "retract": True} for record in records[2::3]])
    assert_sums(store, relabelled + rewritten)

    nb.learn_many([{"id": record["id"], "retract": True} for record in relabelled + rewritten])
    assert not any(store.scan("rows"))


def test_a_vector_counts_with_its_records_weight(connect, store, folder):
    records = [record | {"times": (1, 1000, 7)[at % 3]} for at, record in enumerate(on_topics(12))]
    (nb := connect(embeddings=folder, weight_field="times")).learn_many(records)
    assert_sums(store, records)
    nb.learn_many([{"id": records[1]["id"], "retract": True}, records[2] | {"times": 2}])
    assert_sums(store, [records[0], records[2] | {"times": 2}, *records[3:]])


def test_unlearning_never_runs_the_sentence_model(connect, store, folder, monkeypatch):
    nb, records = connect(embeddings=folder, await_labels="1h"), on_topics(8)
    nb.learn_many(records[:6])
    nb.tag_many(records[6:])
    monkeypatch.delattr(Encoder, "embed")
    nb.retract(records[0]["id"])
    nb.learn_many([{"id": record["id"], "label": "e"} for record in records[5:]])
    assert_sums(store, records[1:5] + [record | {"label": "e"} for record in records[5:]])


def test_expiry_is_exact(connect, store, folder):
    nb, records = connect(embeddings=folder, forget_after=10), on_topics(30)
    for start in range(0, 30, 6):
        nb.learn_many(records[start : start + 6])
    assert_sums(store, records[-10:])


def test_evicted_records_stay_in_the_sums(connect, store, folder):
    connect(embeddings=folder, remember=5).learn_many(records := on_topics(20))
    assert_sums(store, records)


def test_merging_adds_the_sums_and_pruning_leaves_them(connect, store, folder):
    nb, records = connect(embeddings=folder), on_topics(20)
    nb.learn_many(records)
    merge_labels(store, "a", "b")
    prune(store, keep=1)
    nb.retract(records[0]["id"])
    assert_sums(store, [r | {"label": "b"} if r["label"] == "a" else r for r in records[1:]])


def test_a_snapshot_carries_vectors_and_digest(connect, store, folder, tmp_path):
    nb, records = connect(embeddings=folder), on_topics(20)
    nb.learn_many(records)
    export_snapshot(store, tmp_path / "model.snapshot")
    with open_store(url := f"sqlite:///{tmp_path}/copy.db") as copy, Classifier(url) as other:
        import_snapshot(copy, tmp_path / "model.snapshot")
        other.retract(records[0]["id"])
        assert_sums(copy, records[1:])
        assert other.info()["embeddings"] == nb.info()["embeddings"]


def test_records_without_text_have_no_vector_and_vectors_are_no_words(connect, store, folder):
    nb = connect(embeddings=folder)
    records = [{"text": "w0 w5", "label": "a"}, {"tokens": ["w1"], "label": "b"}]
    nb.learn_many(records)
    assert_sums(store, records)
    info = nb.info(top=5)
    assert (info["format"], info["vocabulary"], info["fields"]["categorical"]) == (3, 3, [])
    assert info["classes"]["a"] == {"documents": 1, "tokens": 2, "top_words": ["w0", "w5"]}


def test_a_replay_on_a_cpu_that_rounds_otherwise_is_a_duplicate(connect, store, folder, monkeypatch):
    nb, records = connect(embeddings=folder), on_topics(4)
    nb.learn_many(records)
    monkeypatch.setattr(
        Encoder, "embed", lambda _, texts: [(vector_of(text) - 1).astype(np.int8).tobytes() for text in texts]
    )
    assert nb.learn_many(records) == tally(duplicates=4)
    assert_sums(store, records)


def test_verify_finds_a_wrong_sum(connect, store, folder):
    connect(embeddings=folder).learn_many(on_topics(4))
    model = read_model(store)
    cells = Cells(dimension_keys(1), np.array([1]), np.array([[model.class_ids[1], 1, 0, 0]]))
    store.apply(model.commit(cells=cells))
    assert verify(store) == ["The sum of the vectors of class 'b' does not match the ledger."]
