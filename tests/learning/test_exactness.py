"""Whatever happens to a model, it equals one batch fit on the records in force."""

import random
import uuid
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import Phase
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from stream_nb import Classifier
from stream_nb.learning import commit_sizer
from stream_nb.learning.learner import Learner
from stream_nb.maintenance.merge import merge_labels
from stream_nb.maintenance.prune import prune
from stream_nb.maintenance.upkeep import Upkeep
from stream_nb.model.lifecycle import create_model
from stream_nb.model.snapshot import export_snapshot, import_snapshot
from stream_nb.parsing import RecordParser
from stream_nb.scoring.scorer import Scorer
from stream_nb.settings import Choices, InputFields
from stream_nb.store import open_store
from tests.models import (
    assert_batch_fit,
    assert_same_prediction,
    made_up,
    own_scoring,
    seeded,
    stored_counts,
    tally,
)
from tests.oracles import Document, Ledger, posterior

DAY = 86400 * 10**6
WEIGHING = RecordParser(InputFields(weight_field="weight"))
LABELS = st.sampled_from("abcd")
IDS = st.sampled_from([1, "1", "2", "3", "4", "5"])
CONTENT = st.fixed_dictionaries(
    {"text": st.lists(st.sampled_from("pqrstu"), max_size=4).map(" ".join)},
    optional={
        "counts": st.dictionaries(st.sampled_from(["p", "v w"]), st.sampled_from([1, 3]), min_size=1),
        "categorical": st.fixed_dictionaries({"via": st.sampled_from("xyz")}),
        "numeric": st.fixed_dictionaries({"size": st.sampled_from([-2.5, 0.0, 0.1, 7.0])}),
    },
)
STANDING = st.fixed_dictionaries(
    {},
    optional={"ts": st.integers(1, 3), "label_source": st.just("auto"), "weight": st.sampled_from([1, 2, 7])},
)


def record_of(*parts, **fields):
    return st.builds(
        lambda *dicts: {name: value for part in dicts for name, value in part.items()},
        st.fixed_dictionaries(fields),
        STANDING,
        *parts,
    )


LEARNING = record_of(CONTENT, id=IDS, label=LABELS)
RELABELLING = record_of(id=IDS, label=LABELS)
RETRACTING = record_of(id=IDS, retract=st.just(True))
ANY = LEARNING | RELABELLING | RETRACTING | record_of(CONTENT, label=LABELS) | record_of(CONTENT, id=IDS)

QUERIES = [{"text": "p q q r"}, {"text": "s t u new", "categorical": {"via": "x"}, "numeric": {"size": 1.0}}]
SCORERS = [
    ({"likelihood": "multinomial"}, 1000),
    ({"likelihood": "bernoulli"}, 8),
    ({"likelihood": "complement", "weighting": "tfidf"}, 2),
]


class Interrupted(Exception):
    pass


def interrupt(_):
    raise Interrupted


class Life(RuleBasedStateMachine):
    def __init__(self, url, folder):
        super().__init__()
        self.url, self.name, self.folder = url, uuid.uuid4().hex, folder
        self.store, self.readers = open_store(url, self.name), open_store(url, self.name)
        create_model(self.store, Choices.of({"likelihood": "multinomial", "forget_after": "1d"}))
        self.learners = [Learner(self.store), Learner(self.store)]
        self.warm = [Scorer(self.readers, own_scoring(options, cache_size=size)) for options, size in SCORERS]
        self.ledger, self.sent, self.moments, self.is_merging = Ledger(), [], [], False

    def teardown(self):
        self.store.drop()
        self.store.close()
        self.readers.close()

    def send(self, records):
        self.learners.reverse()
        outcome = self.learners[0].learn(list(map(WEIGHING.parse, records)))
        assert outcome.tally.to_dict() == tally(**Counter(map(self.ledger.take, records)))
        self.sent.append(records)
        self.moments.append((self.store.read({}).now, self.ledger.clock))

    def labels(self):
        return sorted({document.label for document in self.ledger.documents()})

    @initialize(records=st.lists(LEARNING, min_size=3, max_size=6))
    def start(self, records):
        self.send(records)

    @rule(record=LEARNING)
    def learn(self, record):
        self.send([record])

    @rule(record=RELABELLING)
    def relabel(self, record):
        self.send([record])

    @rule(record=RETRACTING)
    def retract(self, record):
        self.send([record])

    @rule(records=st.lists(ANY, min_size=2, max_size=8))
    def learn_a_batch(self, records):
        self.send(records)

    @rule(data=st.data())
    def repeat(self, data):
        self.send(data.draw(st.sampled_from(self.sent)))

    @rule(data=st.data())
    def expire(self, data):
        time, clock = self.moments[data.draw(st.integers(0, len(self.moments) - 1))]
        Upkeep(self.store).expire(time + DAY)
        self.ledger.forget(clock)

    @rule(from_snapshot=st.booleans())
    def restart(self, from_snapshot):
        if from_snapshot:
            export_snapshot(self.store, self.folder / "snapshot")
            import_snapshot(self.store, self.folder / "snapshot", replace=True)
        else:
            self.store.close()
            self.store = open_store(self.url, self.name)
            self.learners = [Learner(self.store), Learner(self.store)]

    @rule(min_count=st.integers(2, 3))
    def prune(self, min_count):
        prune(self.store, min_count)
        self.ledger.prune(min_count)

    @precondition(lambda self: self.labels())
    @rule(data=st.data(), new=st.sampled_from("abcde"), whole=st.booleans())
    def merge(self, data, new, whole):
        old, new = data.draw(st.sampled_from(self.labels())), self.ledger.aliases.get(new, new)
        if old != new:
            self.is_merging = True
            with suppress(Interrupted):
                merge_labels(self.store, old, new, None if whole else interrupt)
                self.is_merging = False
            self.ledger.merge(old, new)

    @invariant()
    def equals_a_batch_fit_and_a_warm_scorer_equals_a_cold_one(self):
        documents, queries = self.ledger.documents(), list(map(RecordParser().parse, QUERIES))
        assert_batch_fit(self.store, documents)
        for warm, (options, _) in zip(self.warm, SCORERS, strict=True):
            cold = Scorer(self.readers, own_scoring(options)).tag(queries).predictions
            for found, expected, query in zip(warm.tag(queries).predictions, cold, QUERIES, strict=True):
                assert_same_prediction(found, expected)
                if len(self.labels()) < 2:
                    assert found.status == "untrained"
                # Until a merge has moved every row, a word that both classes have is in two histograms.
                elif not (self.is_merging and options["likelihood"] == "bernoulli"):
                    textbook = posterior(documents, Document.of(query), **options)
                    assert found.probabilities == pytest.approx(textbook, abs=1e-9)
        assert_same_prediction(self.warm[0].tag_one(queries[0]), self.warm[0].tag(queries).predictions[0])


def test_a_model_always_equals_a_batch_fit_on_the_records_in_force(store_url, tmp_path):
    # Shrinking a failure takes many minutes, and 25 steps can be read as they are.
    settings = seeded(20, stateful_step_count=25, phases=[Phase.generate])
    run_state_machine_as_test(lambda: Life(store_url, tmp_path), settings=settings)


def messy_feedback(count, seed):
    """Wide records, so that few fill a commit; with repeated ids, corrections and bad records among them."""
    rng, records = random.Random(seed), []
    for record in made_up(count, seed=seed, words=10**6, length=300, fields=True):
        known = {"id": rng.randrange(count // 2)}
        standing = rng.choice([{}, {}, {"ts": rng.randint(1, 9)}, {"label_source": "auto"}])
        kinds = [record, record | known, known | {"label": "d"}, known | {"retract": True}, {"text": "x"}]
        records.append(
            rng.choices([*kinds, *records[-1:]], [6, 6, 2, 1, 1, *[1] * bool(records)])[0] | standing
        )
    return records


def test_a_big_batch_equals_its_records_one_at_a_time(connect, store, tmp_path, monkeypatch):
    monkeypatch.setattr(commit_sizer, "_FIRST_RECORDS", 100)
    (nb := connect()).configure(likelihood="multinomial")
    known, batch, ledger = messy_feedback(50, seed=1), messy_feedback(500, seed=2), Ledger()
    nb.learn_many(known, errors="skip")
    before = nb.info()["version"]
    together = nb.learn_many(batch, errors="skip")
    assert nb.info()["version"] > before + 1

    url, singly = f"sqlite:///{tmp_path}/singly.db", Counter()
    with Classifier(url, likelihood="multinomial") as other, open_store(url) as other_store:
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
