"""Whatever happens to a model, it equals one batch fit on the records in force."""

import uuid
from contextlib import suppress

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from stream_nb.core.errors import NothingSelected
from stream_nb.core.progress import unwatched
from stream_nb.core.settings import Choices, InputFields
from stream_nb.engine.engine import Engine
from stream_nb.formats.parsing import RecordParser
from stream_nb.learning.learner import Learner
from stream_nb.lifecycle.configure import configure_model
from stream_nb.lifecycle.erase import erase
from stream_nb.lifecycle.expiry import Expiry
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.lifecycle.prune import prune
from stream_nb.lifecycle.rebuild import rebuild
from stream_nb.lifecycle.revert import RESULTS, revert
from stream_nb.lifecycle.selection import Selection
from stream_nb.lifecycle.snapshot import export_snapshot, import_snapshot
from stream_nb.lifecycle.switch import promote, rollback
from stream_nb.model.creation import create_model
from stream_nb.model.history import History
from stream_nb.model.ledger import decode_entry
from stream_nb.model.state import read_model
from stream_nb.scoring.scorer import Scorer
from stream_nb.store import open_store
from tests.ledger_oracle import Generations
from tests.models import (
    assert_batch_fit,
    assert_same_prediction,
    own_scoring,
    seeded,
    stored_table,
    tally,
)
from tests.oracles import Document, posterior

DAY = 86400 * 10**6
PARSER = RecordParser(InputFields(weight_field="weight", meta_field=("agent",)))
DATES = st.integers(1, 3).map(lambda days: 1_700_000_000 + days * 86400)
AGENTS = st.sampled_from(["ann", "bob"])
WORDS = ["pp", "qq", "rr", "ss", "tt", "uu"]  # the tokenizer would join a run of single letters
LABELS = st.sampled_from("abcd")
IDS = st.sampled_from([1, "1", "2", "3", "4", "5"])
CONTENT = st.fixed_dictionaries(
    {"text": st.lists(st.sampled_from(WORDS), max_size=4).map(" ".join)},
    optional={
        "tokens": st.lists(st.sampled_from(["k", "l m"]), min_size=1, max_size=2),
        "counts": st.dictionaries(
            st.sampled_from(["pp", "pp qq", "v w"]), st.sampled_from([1, 3]), min_size=1
        ),
        "categorical": st.fixed_dictionaries({"via": st.sampled_from("xyz")}),
        "numeric": st.fixed_dictionaries({"size": st.sampled_from([-2.5, 0.0, 0.1, 7.0])}),
    },
)
STANDING = st.fixed_dictionaries(
    {},
    optional={
        "ts": DATES,
        "label_source": st.just("auto"),
        "weight": st.sampled_from([1, 2, 7]),
        "agent": AGENTS,
    },
)
SELECTORS = st.lists(
    st.tuples(st.just("id"), IDS)
    | st.tuples(st.just("label"), LABELS)
    | st.tuples(st.just("where"), AGENTS.map(lambda agent: {"agent": agent}))
    | st.tuples(st.just("contains"), st.sampled_from(WORDS[2:])),
    min_size=1,
    max_size=2,
).map(dict)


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

QUERIES = [
    {"text": "pp qq qq rr"},
    {"text": "ss tt uu new", "categorical": {"via": "x"}, "numeric": {"size": 1.0}},
]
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
        settings = {"likelihood": "multinomial", "forget_after": "1d", "await_labels": "1d"}
        create_model(self.store, Choices.of(settings))
        self.learners = [Learner(self.store), Learner(self.store)]
        self.warm = [Scorer(self.readers, own_scoring(options, cache_size=size)) for options, size in SCORERS]
        self.generations, self.sent, self.moments = Generations(), [], []

    @property
    def ledger(self):
        return self.generations.current

    def teardown(self):
        self.store.drop()
        self.store.close()
        self.readers.close()

    def send(self, records):
        self.learners.reverse()
        outcome = self.learners[0].learn(list(map(PARSER.parse, records)))
        assert outcome.tally.to_dict() == tally(**self.ledger.take_all(records))
        self.sent.append(records)
        self.moments.append((self.store.read({}).now, self.ledger.clock))

    def labels(self):
        return sorted({document.label for document in self.ledger.documents()})

    def check_the_other_generations(self):
        for role, ledger in self.generations.others.items():
            assert_batch_fit(self.store.in_role(role), ledger.documents())

    @initialize(records=st.lists(LEARNING, min_size=3, max_size=6), keep_text=st.booleans())
    def start(self, records, keep_text):
        self.keep_text(keep_text)
        self.send(records)

    @rule(is_on=st.booleans())
    def keep_text(self, is_on):
        configure_model(self.store, Choices.of({"keep_text": is_on}))

    @rule(id_=IDS, content=CONTENT)
    def tag(self, id_, content):
        Engine(self.readers).tag([PARSER.parse(message := {"id": id_, **content})])
        self.ledger.tag(message)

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
    def resend_duplicates(self, data):
        """What is in force, sent again without a date, must change nothing at all."""
        before, records = stored_table(self.store, "ledger"), []
        for key, entry in self.ledger.entries.items():
            if isinstance(key, str) and entry.counted and entry.last.is_human:
                records.append({"id": key, "label": entry.last.label, "agent": entry.last.agent})
                if data.draw(st.booleans()):
                    records[-1] |= {**entry.last.content, "weight": entry.last.weight}
        if records:
            self.send(records)
            after = stored_table(self.store, "ledger")
            assert list(map(self.labellings, after.values())) == [
                self.labellings(before[key]) for key in after
            ]

    def labellings(self, stored):
        labellings = History.of(decode_entry(stored), read_model(self.store)).labellings
        return [(one.label, one.ts, one.latest, one.meta) for one in labellings]

    @rule(date=DATES)
    def expire_by_date(self, date):
        Expiry(self.store).expire(date * 10**6 + DAY + 1)
        self.generations.forget(date)
        self.check_the_other_generations()

    @rule(data=st.data())
    def expire(self, data):
        time, clock = self.moments[data.draw(st.integers(0, len(self.moments) - 1))]
        Expiry(self.store).expire(time + DAY)
        self.generations.forget(clock)
        self.check_the_other_generations()

    @rule(from_snapshot=st.booleans())
    def restart(self, from_snapshot):
        if from_snapshot:
            export_snapshot(self.store, self.folder / "snapshot")
            import_snapshot(self.store, self.folder / "snapshot", replace=True)
            self.generations.others.clear()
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
        old = data.draw(st.sampled_from(self.labels()))
        if old != new:
            with suppress(Interrupted):
                merge_labels(self.store, old, new, unwatched if whole else interrupt)
            self.ledger.merge(old, new)

    @rule(selectors=SELECTORS)
    def revert(self, selectors):
        expected, found = self.ledger.revert(selectors), None
        with suppress(NothingSelected):
            found = revert(self.store, Selection.of(selectors))
        assert found == ({name: expected[name] for name in RESULTS} if expected else None)

    @rule(selectors=SELECTORS)
    def erase(self, selectors):
        expected, found = self.generations.erase(selectors), None
        with suppress(NothingSelected):
            found = erase(self.store, Selection.of(selectors))["erased"]
        assert found == (expected or None)
        self.check_the_other_generations()

    @rule(ngrams=st.integers(1, 3), and_promote=st.booleans())
    def rebuild(self, ngrams, and_promote):
        rebuild(self.store, Choices.of({"ngrams": ngrams}))
        self.generations.rebuild(ngrams)
        self.check_the_other_generations()
        if and_promote:
            self.promote()

    @precondition(lambda self: "candidate" in self.generations.others)
    @rule()
    def promote(self):
        promote(self.store)
        self.generations.switch("candidate", leaves_as="previous")
        self.check_the_other_generations()

    @precondition(lambda self: "previous" in self.generations.others)
    @rule()
    def rollback(self):
        rollback(self.store)
        self.generations.switch("previous", leaves_as="candidate")
        self.check_the_other_generations()

    @invariant()
    def equals_a_batch_fit_and_a_warm_scorer_equals_a_cold_one(self):
        documents, queries = self.ledger.documents(), list(map(RecordParser().parse, QUERIES))
        assert_batch_fit(self.store, documents)
        is_merging = bool(read_model(self.store).meta.folding)
        for warm, (options, _) in zip(self.warm, SCORERS, strict=True):
            cold = Scorer(self.readers, own_scoring(options)).tag(queries).predictions
            for found, expected, query in zip(warm.tag(queries).predictions, cold, QUERIES, strict=True):
                assert_same_prediction(found, expected)
                if len(self.labels()) < 2:
                    assert found.status == "untrained"
                # Until a merge has moved every row, a word that both classes have is in two histograms.
                elif not (is_merging and options["likelihood"] == "bernoulli"):
                    textbook = posterior(documents, Document.of(query, self.ledger.ngrams), **options)
                    assert found.probabilities == pytest.approx(textbook, abs=1e-9)
        assert_same_prediction(
            Engine(self.readers).tag_one(queries[0]), self.warm[0].tag(queries).predictions[0]
        )


@pytest.mark.slow
def test_a_model_always_equals_a_batch_fit_on_the_records_in_force(store_url, tmp_path):
    # Shrinking a failure takes many minutes, and 35 steps can be read as they are.
    settings = seeded(20, stateful_step_count=35)
    run_state_machine_as_test(lambda: Life(store_url, tmp_path), settings=settings)
