"""A migration in place: cut off at any commit, beside another one, and on a store that is full or damaged."""

import itertools
import os
import shutil
import signal
from pathlib import Path

import pytest

from stream_nb import Classifier
from stream_nb.lifecycle.snapshot import import_snapshot, snapshot_bytes
from stream_nb.lifecycle.snapshot_file import InMemory
from stream_nb.lifecycle.verify import verify
from stream_nb.model.migrations import ledger as ledger_step
from stream_nb.model.migrations import runner
from stream_nb.model.migrations.runner import migrate
from stream_nb.model.state import read_model
from stream_nb.store import open_store
from stream_nb.store.protocol import TABLES
from tests.forks import FORK
from tests.models import stored_table
from tests.services import RedisServer

ROLES = ("current", "candidate", "previous")


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    """Of each generation of a model in format 2."""
    path = shutil.copy(Path(__file__).parents[2] / "fixtures/format-2.db", tmp_path_factory.mktemp("old"))
    with open_store(f"sqlite:///{path}", "tickets") as old:
        return {role: snapshot_bytes(old.in_role(role)) for role in ROLES}


@pytest.fixture
def fill(snapshots, monkeypatch):
    monkeypatch.setattr(ledger_step, "_STEP", 80)

    def fill(store):
        for role, packed in snapshots.items():
            import_snapshot(store.in_role(role), InMemory(packed), replace=True)
        assert formats(store) == [2, 2, 2]

    return fill


def formats(store):
    return [read_model(store.in_role(role)).meta.format for role in ROLES]


def held(store):
    """All but the versions, since a step may commit in other parts when it runs again."""
    found = {}
    for role in ROLES:
        one = store.in_role(role)
        found[role] = read_model(one).meta, [stored_table(one, name) for name in TABLES if name != "state"]
    return found


def before_commit(patch, store, nth, action):
    apply, calls = type(store).apply, itertools.count()

    def interrupted(*arguments):
        if next(calls) == nth:
            action()
        return apply(*arguments)

    patch.setattr(type(store), "apply", interrupted)


def test_a_migration_that_is_killed_before_any_commit_ends_the_same(store, fill):
    def dying(nth):
        before_commit(pytest.MonkeyPatch(), store, nth, lambda: os.kill(os.getpid(), signal.SIGKILL))
        migrate(store)

    fill(store)
    migrate(store)
    expected = held(store)
    assert formats(store) == [3, 3, 3]
    assert [(verify(store.in_role(role)), expected[role][0].migrating) for role in ROLES] == [([], ())] * 3
    for nth in itertools.count():
        fill(store)
        (child := FORK.Process(target=dying, args=(nth,))).start()
        child.join()
        if child.exitcode == 0:
            break
        assert child.exitcode == -signal.SIGKILL
        meta = read_model(store).meta
        assert (meta.format, bool(meta.migrating), verify(store)) == (3 if nth else 2, True, [])
        migrate(store)
        assert held(store) == expected
    assert nth > 9


def test_a_writer_that_comes_between_any_two_commits_finishes_it_and_keeps_its_labels(store, store_url, fill):
    def other_writer():
        with Classifier(store_url, store.model, likelihood="multinomial") as nb:
            assert nb.learn(id="p0", label="c")["corrected"] == 1
        left.append(held(store))

    for nth in itertools.count():
        fill(store)
        with pytest.MonkeyPatch.context() as patch:
            left = []
            before_commit(patch, store, nth, other_writer)
            migrate(store)
        if not left:
            break
        assert [meta.migrating for meta, _ in left[0].values()] == [()] * 3
        assert held(store) == left[0]
    assert nth > 9


@pytest.mark.parametrize(
    "write",
    [
        lambda nb: nb.learn("something new", "a"),
        lambda nb: nb.configure(alpha=0.5),
        lambda nb: nb.revert(where={"agent": "bob"}),
        lambda nb: nb.erase(id="p1"),
        lambda nb: nb.prune(min_count=2),
        lambda nb: nb.merge_labels("a", "b"),
        lambda nb: nb.tune(),
        lambda nb: nb.rebuild(ngrams=1),
        lambda nb: nb.promote(),
        lambda nb: nb.rollback(),
    ],
    ids=["learn", "configure", "revert", "erase", "prune", "merge", "tune", "rebuild", "promote", "rollback"],
)
def test_whatever_changes_a_model_migrates_all_of_it_first(tmp_path, fill, write):
    with open_store(url := f"sqlite:///{tmp_path}/a.db") as store, Classifier(url) as nb:
        fill(store)
        write(nb)
        for role in ROLES:
            if role == "current" or nb.info()[role]:
                meta = read_model(store.in_role(role)).meta
                assert (meta.format, meta.migrating, verify(store.in_role(role))) == (3, (), []), role


def test_reading_tagging_and_reviewing_migrate_nothing(store, nb, fill, tmp_path):
    fill(store)
    version = read_model(store).version
    nb.tag("w0 w5", id="later")
    nb.suggest(limit=1)
    nb.export(tmp_path / "snapshot")
    assert "later" in [one["id"] for one in nb.records(awaiting=True)]
    nb.close()
    assert (formats(store), read_model(store).version, verify(store)) == ([2, 2, 2], version, [])


def test_it_says_how_far_it_is(store, fill, monkeypatch, caplog):
    monkeypatch.setattr(runner, "_REPORT_SECONDS", 0)
    fill(store)
    migrate(store)
    first, *between, last = (line for line in caplog.messages if f"{store.model!r}" in line)
    assert ("to format 3" in first, last.endswith(": 203 records.")) == (True, True)
    assert len(between) > 1 and between[-1].endswith(": 203 of 203 records.")


def test_a_damaged_candidate_does_not_keep_the_model_from_learning(store, nb, fill):
    fill(store)
    candidate = store.in_role("candidate")
    candidate.put(read_model(candidate).head.cursor.generation, "state", {b"meta": b"{"})
    assert nb.learn("something new", "a")["learned"] == 1


@pytest.mark.slow
def test_a_full_redis_takes_it_so_that_records_can_be_erased(fill):
    with RedisServer() as server, open_store(server.url) as store, Classifier(server.url) as nb:
        fill(store)
        server.client.config_set("maxmemory", 1)
        assert nb.erase(id="p1")["erased"] == 1
        assert (formats(store), verify(store)) == ([3, 3, 3], [])
