"""With 1,000 classes or 100,000 counters, each step's work is bounded. These count work, not time."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from stream_nb import Classifier
from stream_nb.core import bounds
from stream_nb.lifecycle import expiry
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.lifecycle.prune import prune
from stream_nb.lifecycle.verify import verify
from stream_nb.model import counters
from stream_nb.model.state import Model, read_model
from stream_nb.model.vocabulary import scan_words
from stream_nb.store import open_store
from stream_nb.store.protocol import Commit
from stream_nb.store.redis import scripts
from stream_nb.store.redis.scripts import Scripts
from stream_nb.store.sqlite import tables
from tests.models import made_up, seeded, stored_table
from tests.store.commits import cells, head, start

CLASSES = 1000
SHARED = " ".join(f"w{number}" for number in range(300))


@pytest.fixture
def wide(connect, store):
    records = [{"text": SHARED, "label": f"c{number}"} for number in range(CLASSES)]
    connect(likelihood="multinomial").learn_many(records)
    return store


@pytest.fixture
def commits(store, monkeypatch):
    applied, apply = [], store.apply
    monkeypatch.setattr(store, "apply", lambda commit, *more: applied.append(commit) or apply(commit, *more))
    return applied


@pytest.fixture
def replies(monkeypatch):
    """The size of each script's reply, or of each SQLite table that was read whole, in bytes."""
    sizes, run, ordered = [], Scripts.run, tables.Tables.ordered

    def running(*arguments, **options):
        sizes.append(len((reply := run(*arguments, **options)) or b""))
        return reply

    def reading(*arguments):
        sizes.append(sum(map(len, entries := ordered(*arguments))))
        return entries

    monkeypatch.setattr(Scripts, "run", running)
    monkeypatch.setattr(tables.Tables, "ordered", reading)
    return sizes


@pytest.mark.slow
def test_rows_that_all_classes_share_are_pruned_and_merged_a_few_at_a_time(wide, commits):
    merge_labels(wide, "c1", "c2")
    assert verify(wide) == []
    assert prune(wide, keep=10) == {"removed": 290, "vocabulary": 10}
    rows = [len(commit.erase) + len(commit.cells.keys) for commit in commits]
    moved, removed = 300 + 1, 290  # the words, and the one content that all records have
    assert (sum(rows), max(rows) * CLASSES < 50_000, verify(wide)) == (moved + removed, True, [])


def test_lua_erases_and_folds_a_wide_row_in_one_pass(redis_url, model_name, monkeypatch):
    """Removing from the middle of a table moves all that follows, so this runs without `table.remove`."""
    script = scripts._script

    def guarded(name, flags):
        guard = "local table = { insert = table.insert, sort = table.sort, concat = table.concat }"
        first, rest = script(name, flags)[1].split("\n", 1)
        return "0" * 40, f"{first}\n{guard}\n{rest}"

    monkeypatch.setattr(scripts, "_script", guarded)
    with open_store(redis_url, model_name) as store:
        generation = start(store)

        def increment(**parts):
            assert store._commits.increment(Commit(generation=generation, time=1, **parts)) == b"done"

        increment(cells=cells({b"a": [(c, 1, 1, 0) for c in range(1, CLASSES + 1)]}))
        increment(cells=cells({b"a": []}), folds={c: c + 1 for c in range(1, CLASSES, 2)})
        assert head(store).counters[b"presences:2:"] == b"2"
        increment(erase=stored_table(store, "rows"))
        assert head(store).counters == {}


def test_a_scan_of_words_makes_arrays_of_bounded_size(connect, store):
    nb = connect(likelihood="multinomial")
    nb.learn_many([{"text": f"a{n} b{n} c{n}", "label": f"c{n}"} for n in range(CLASSES)])
    sizes = [rows.occurrences.size for _, rows in scan_words(store, read_model(store))]
    assert sum(sizes) >= 3 * CLASSES**2
    assert max(sizes) <= bounds.CELLS_PER_STEP / 2


def test_following_wide_rows_takes_replies_of_bounded_size(store, apply, replies):
    cursor, keys = head(store).cursor, [b"k%d" % number for number in range(2500)]
    apply(writes={"notes": dict.fromkeys(keys, bytes(6000))})
    cursor, touched, last = store.follow(cursor)
    assert touched["notes"] == dict.fromkeys(keys, bytes(6000))
    assert (last or store.follow(cursor)[2]) == head(store)
    assert max(replies) < 1.5 * bounds.STEP_BYTES


def test_expiry_reads_long_records_a_few_at_a_time(connect, store, commits, monkeypatch):
    connect(forget_after="1h").learn_many(made_up(200, length=40))
    monkeypatch.setattr(expiry, "bounds", SimpleNamespace(**vars(bounds) | {"STEP_BYTES": 6000}))
    assert expiry.Expiry(store).expire(2**52) == 200
    read = [commit.assumes["ledger"] for commit in commits]
    assert max(map(len, read)) < 100
    assert max(sum(map(len, entries.values())) for entries in read) < 2 * 6000
    assert (read_model(store).documents.sum(), verify(store)) == (0, [])


def test_many_counters_are_read_once_in_steps_and_then_only_their_changes(store, apply, replies):
    expected = {b"sum1.0:%d:field" % number: 1 for number in range(5 * bounds.STEP_KEYS)}
    apply(counters=expected)
    before = head(store)
    if store.url.startswith("redis"):
        assert max(replies) < sum(replies) / 3
    replies.clear()
    apply(counters={b"sum1.0:0:field": -1, b"sum1.0:1:field": 4, b"new": 2})
    after = head(store)
    assert sum(replies) < 1000
    assert after.counters == stored_table(store, "counters") != before.counters
    assert len(before.counters) == len(expected)


def test_counters_that_change_during_the_scan_are_read_at_one_version(redis_url, model_name, monkeypatch):
    names, run, dice = [b"n%d" % n for n in range(3 * bounds.STEP_KEYS)], Scripts.run, random.Random(0)

    def busy(self, script, *arguments, **options):
        if script == "counters":
            changes = {name: dice.choice([-1, 1]) for name in dice.sample(names, 500)}
            store.apply(Commit(generation=generation, time=1, counters=changes))
        return run(self, script, *arguments, **options)

    with open_store(redis_url, model_name) as store:
        generation = start(store)
        store.apply(Commit(generation=generation, time=1, counters=dict.fromkeys(names, 1)))
        monkeypatch.setattr(Scripts, "run", busy)
        found = head(store)
        assert (found.cursor.version > 3, found.counters) == (True, stored_table(store, "counters"))


def test_a_new_version_works_out_only_the_moments_that_changed(nb, store, monkeypatch):
    def record(label):
        return {"numeric": {f"f{n}": label + n / 7 for n in range(20)}, "label": label}

    nb.learn_many(list(map(record, range(50))))
    model, sizes, moments = read_model(store), [], counters._moments
    assert len(model.totals.numeric) == 20
    nb.learn_many([record(3)])
    monkeypatch.setattr(counters, "_moments", lambda limbs, n: sizes.append(n) or moments(limbs, n))
    later = Model(store.model, store.read({}).head, model)
    assert (later.totals.numeric["f0"].count[3], set(sizes)) == (2, {1})


FEEDBACK = st.fixed_dictionaries(
    {"id": st.integers(0, 5), "label": st.sampled_from("abc"), "text": st.sampled_from(["x", "x y", "z"])},
    optional={
        "numeric": st.dictionaries(st.sampled_from("fg"), st.sampled_from([0, -1.5, 0.1, 1e12])),
        "categorical": st.dictionaries(st.sampled_from("hi"), st.sampled_from("uv")),
    },
) | st.fixed_dictionaries({"id": st.integers(0, 5), "retract": st.just(True)})


@seeded(60)
@given(st.lists(st.tuples(FEEDBACK, st.booleans()), min_size=4, max_size=15))
def test_totals_carried_from_version_to_version_equal_those_read_afresh(tmp_path_factory, steps):
    url, model = f"sqlite:///{tmp_path_factory.mktemp('totals') / 'a.db'}", None
    with (
        Classifier(url, likelihood="multinomial") as nb,
        open_store(url) as store,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr("stream_nb.store.kept_counters.FEW_COUNTERS", 0)
        nb.learn_many([{"text": "x", "label": label} for label in "ab"])
        for record, is_asked in steps:
            nb.learn_many([record], errors="skip")
            model = Model(store.model, store.read({}).head, model)
            if is_asked:
                with open_store(url) as other:
                    fresh = read_model(other)
                assert (model.head, model.field_names) == (fresh.head, fresh.field_names)
                np.testing.assert_equal(astuple(model.totals), astuple(fresh.totals))
