"""The short cuts for small commits leave what the plain ways do, in fewer steps."""

import gc
import time
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb import Classifier
from stream_nb.core.records import Record
from stream_nb.core.settings import Settings
from stream_nb.engine.engine import Engine
from stream_nb.learning.delta import Delta
from stream_nb.learning.learner import Learner
from stream_nb.learning.outcome import NotAllNew
from stream_nb.model import catalogue, ledger
from stream_nb.model.ledger import Entry
from stream_nb.model.state import read_model
from stream_nb.store.protocol import Commit
from stream_nb.store.rows import RowTotals
from stream_nb.store.sqlite.few_rows import FewRows
from stream_nb.text.featurizer import Featurizer
from tests.models import seeded, tally
from tests.store.commits import cells

AMOUNTS = st.sampled_from([1, 2, 127, 255, 256, 65_535, 2**24, 2**40])
CHANGES = st.dictionaries(
    st.sampled_from([0, 1, 2, 7, 255, 256, 70_000]), st.tuples(AMOUNTS, AMOUNTS), min_size=1
)
ROWS = st.dictionaries(st.sampled_from([b"a", b"b", b"c", b"\xffvia\xffchat"]), CHANGES, min_size=1)


@seeded(150)
@given(st.lists(ROWS, min_size=1, max_size=5))
def test_adding_to_a_few_rows_equals_changing_them_as_arrays(steps):
    def results(totals, commit, old, version):
        rows = totals.apply(commit, old, version)
        moves = {c: {n: by for n, by in moved.items() if n and by} for c, moved in totals.histograms.items()}
        return rows, +totals.counters, moves

    stored = {}
    for version, rows in enumerate(steps, 1):
        changes = {key: [(c, *amounts, 0) for c, amounts in sorted(row.items())] for key, row in rows.items()}
        commit, old = (
            Commit(generation="", time=0, cells=cells(changes)),
            [stored.get(key, b"") for key in rows],
        )
        assert FewRows.can_take(commit)
        found = results(FewRows(), commit, old, version)
        assert found == results(RowTotals(), commit, old, version)
        stored.update(zip(*found[0], strict=True))


WORDS = st.sampled_from(["a", "b", "c", "\n\n"])


@seeded(100)
@given(
    st.builds(
        Record,
        st.lists(WORDS, max_size=8).map(" ".join),
        counts=st.none() | st.dictionaries(st.sampled_from("ax"), st.integers(1, 9)),
        categorical=st.none() | st.dictionaries(st.sampled_from("pqr"), st.sampled_from("uv")),
    ),
    st.sampled_from([(), (2,), (5, 9)]),
    st.integers(1, 3),
    st.sampled_from([0, 4]),
)
def test_the_cells_of_one_bag_equal_those_of_a_matrix(record, label_ids, weight, learned_at):
    def changes(delta):
        found = delta.cells(field_pairs=True)
        return list(found.keys), found.widths.tolist(), found.numbers.tolist()

    entry = Entry(1, 0, 0, False, Featurizer(Settings()).bag(record), weight, None, False, label_ids)
    (alone := Delta()).unlearn(entry, learned_at)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Delta, "_cells_of_one", Delta._cells_of_many)
        plain = changes(alone)
    assert changes(alone) == plain


@pytest.fixture
def counted(refits_aside, store_url, model_name, monkeypatch):
    """A sole writer that has settled in, and the steps that it takes in the store from then on."""
    for name in "_CLOCK_ERROR", "_CLOCK_SECONDS":  # so that a slow machine takes the same steps
        monkeypatch.setattr(f"stream_nb.learning.committer.{name}", 3600)
    with Classifier(store_url, model_name, likelihood="multinomial", max_staleness=3600) as nb:
        for label in "abab":
            nb.learn("hello", label)
        steps = []
        for name in "read", "apply":

            def step(*arguments, name=name, plain=getattr(nb._store, name), **keywords):  # noqa: B008
                steps.append(name)
                return plain(*arguments, **keywords)

            monkeypatch.setattr(nb._store, name, step)
        yield nb, steps


def test_a_sole_writers_new_record_takes_one_step_and_it_knows_the_result(counted, store):
    nb, steps = counted
    assert nb.learn("something new", "c", id=1) == tally(learned=1)
    assert steps == ["apply"]
    assert nb._engine.model.head == read_model(store).head


def test_a_commit_without_a_read_still_finds_a_known_id(counted):
    nb, _ = counted
    nb.learn("one", "a", id=1)
    assert nb.learn("one", "a", id=1) == tally(duplicates=1)
    nb.learn("two", "a", id=2)
    assert nb.learn("one", "b", id="1.0") == tally(corrected=1)


def test_a_commit_without_a_read_follows_another_writer(counted, store_url, model_name):
    nb, _ = counted
    with Classifier(store_url, model_name) as other:
        other.learn("theirs", "a", id="theirs")
        nb.learn("ours", "a", id="ours")
        assert [one["id"] for one in other.records(limit=2)] == ["ours", "theirs"]
    assert nb._engine.model.documents.tolist() == [4, 2]


def test_a_commit_without_a_read_is_not_dated_early_after_a_late_reply(counted, store, monkeypatch):
    (nb, steps), read = counted, counted[0]._store.read

    def late(*arguments, **keywords):
        reading = read(*arguments, **keywords)
        time.sleep(0.05)
        return reading

    monkeypatch.setattr(nb._store, "read", late)
    nb._engine.refresh()
    before = store.read({}).now
    nb.learn("later", "a", id=1)
    assert steps == ["read", "apply"]
    assert ledger.decode_entry(store.read({"ledger": [b"1"]}).values["ledger"][0]).born >= before


def test_a_commit_without_a_read_waits_for_a_switch(counted, store, monkeypatch):
    nb, _ = counted
    catalogue.PAUSE.change(store, lambda _: store.read({}).now + 3 * 10**6)
    found = []

    def end_the_pause(seconds):
        found.append(read_model(store).records)
        catalogue.PAUSE.change(store, lambda _: None)

    monkeypatch.setattr("stream_nb.learning.learner.time.sleep", end_the_pause)
    nb.learn("later", "a")
    assert (found, read_model(store).records) == ([4], 5)


@pytest.mark.parametrize(
    "odd", [Record("x", "new class"), Record("x", "a", id=1), Record("x"), Record("y", "a", id=2)]
)
def test_learning_only_new_records_changes_nothing_if_one_is_not(nb, store, odd):
    nb.learn_many([{"text": "x", "label": "a", "id": 1}])
    with pytest.raises(NotAllNew):
        Learner(store).learn_new([Record("y", "a", id=2), odd])
    assert read_model(store).records == 1


def test_an_engine_is_freed_without_the_garbage_collector(nb, store):
    nb.learn_many(["a b", "c d"] * 20, ["x", "y"] * 20)
    gc.disable()
    try:
        engine = Engine(store, stream=True)
        engine.learn([Record("a", "x")])
        engine.tag([Record("a")])
        parts = [weakref.ref(part) for part in (engine, engine.scorer, engine.scorer.cache)]
        del engine
        assert [part() for part in parts] == [None] * 3
    finally:
        gc.enable()
