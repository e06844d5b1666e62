"""How records are cut into batches and commits makes no difference to the model."""

import random
from collections import Counter

import pytest

from stream_nb import Classifier
from stream_nb.formats.parsing import RecordParser
from stream_nb.learning import committer
from stream_nb.learning.learner import Learner
from stream_nb.store import open_store
from tests.ledger_oracle import Ledger
from tests.models import assert_batch_fit, lettered, made_up, stored_counts, tally


def messy_feedback(count, seed):
    """Wide records, so that few fill a commit; with repeated ids, corrections and bad records among them."""
    rng, records = random.Random(seed), []
    for record in made_up(count, seed=seed, words=10**6, length=300, fields=True):
        record["text"] = " ".join(map(lettered, record["text"].split()))
        known = {"id": rng.randrange(count // 2)}
        standing = rng.choice([{}, {}, {"ts": rng.randint(1, 9)}, {"label_source": "auto"}])
        kinds = [record, record | known, known | {"label": "d"}, known | {"retract": True}, {"text": "x"}]
        records.append(
            rng.choices([*kinds, *records[-1:]], [6, 6, 2, 1, 1, *[1] * bool(records)])[0] | standing
        )
    return records


@pytest.mark.slow
def test_a_big_batch_equals_its_records_one_at_a_time(connect, store, tmp_path, monkeypatch):
    monkeypatch.setattr(committer, "_FIRST_RECORDS", 100)
    (nb := connect(allow_reused_ids=True)).configure(likelihood="multinomial")
    known, batch, ledger = messy_feedback(50, seed=1), messy_feedback(500, seed=2), Ledger()
    nb.learn_many(known, errors="skip")
    before = nb.info()["version"]
    together = nb.learn_many(batch, errors="skip")
    assert nb.info()["version"] > before + 1

    url, singly = f"sqlite:///{tmp_path}/singly.db", Counter()
    with (
        Classifier(url, likelihood="multinomial", allow_reused_ids=True) as other,
        open_store(url) as other_store,
    ):
        other.learn_many(known, errors="skip")
        for record in batch:
            singly.update(other.learn(record, errors="skip"))
        assert stored_counts(other_store) == stored_counts(store)
        for found, expected in zip(nb.tag_many(known), other.tag_many(known), strict=True):
            assert found.probabilities == pytest.approx(expected.probabilities, abs=1e-9)

    list(map(ledger.take, known))
    assert together == singly == Counter(map(ledger.take, batch))
    assert all(together.values())
    assert_batch_fit(store, ledger.documents())


@pytest.mark.parametrize("size", [2, 70, 3000])
def test_plain_text_is_counted_alike_in_batches_of_any_size(nb, store, size):
    records = made_up(min(size * 5, 7000), words=2000)
    for number, record in enumerate(records):
        if number % 3 == 0:
            del record["id"]
        if number % 50 == 1:
            record["text"] = ""
    for start in range(0, len(records), size):
        assert nb.learn_many(batch := records[start : start + size]) == tally(learned=len(batch))
    assert_batch_fit(store, records)
    nb.learn_many({"id": record["id"], "retract": True} for record in records if "id" in record)
    assert_batch_fit(store, [record for record in records if "id" not in record])


SURPRISES = {
    "an id from the commit before": {"id": "0-1990", "text": "w1 w2", "label": "b"},
    "an id from the same commit": {"id": "0-2001", "text": "w1 w2", "label": "b"},
    "an id from an earlier call": {"id": "1-0", "text": "w1 w2", "label": "b"},
    "a retracted id": {"id": "1-1", "text": "w1 w2", "label": "b", "ts": 5},
    "a new class": {"id": "x", "text": "w1 w2", "label": "d"},
    "a label that is not allowed": {"id": "x", "text": "w1 w2", "label": "e"},
    "an automatic label": {"id": "x", "text": "w1", "label": "a", "label_source": "auto"},
    "no label": {"id": "x", "text": "w1"},
}


@pytest.mark.parametrize("surprise", SURPRISES)
def test_one_unusual_record_in_a_long_run_of_new_texts_gets_its_due(nb, store, surprise):
    """The second commit is planned while the first is under way, on the guess that its ids are new."""
    known, batch, ledger = [*made_up(20, seed=1), {"id": "1-1", "retract": True}], made_up(2020), Ledger()
    nb.configure(allowed_labels="a,b,c,d")
    Learner(store).learn(list(map(RecordParser().parse, known)))
    batch.insert(2010, SURPRISES[surprise])
    found = nb.learn_many(batch, errors="skip")
    outcomes = ["rejected" if r.get("label") == "e" else ledger.take(r) for r in known + batch]
    assert found == tally(**Counter(outcomes[len(known) :]))
    assert_batch_fit(store, ledger.documents())
    assert nb.info()["ledger"]["auto"] == (surprise == "an automatic label")
