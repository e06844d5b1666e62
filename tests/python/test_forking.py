"""A `Classifier` that was made before a fork counts exactly in every process."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import pytest

from stream_nb import Classifier
from stream_nb.model import counters
from stream_nb.store.sqlite import commits as sqlite_commits
from stream_nb.store.sqlite.file import SQLiteFile
from tests.forks import FORK, in_children
from tests.models import assert_batch_fit, connect, made_up, store

__all__ = ["connect", "store"]

# Python 3.12 warns of a fork beside threads, which is what some of these tests are about.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")

SHARES = [made_up(100, seed=child) for child in range(4)]
ALL = [record for share in SHARES for record in share]
FIRST = made_up(10, seed=9)


def learn_share(nb, child):
    for start in range(0, 100, 10):
        assert nb.learn_many(SHARES[child][start : start + 10])["learned"] == 10
    assert nb.tag("w0 w1").label


@contextmanager
def paused_in_a_thread(monkeypatch, owner, name, call):
    """Has another thread stop inside `owner.name`, until the block ends or sets the event that it gets."""
    original, inside, go_on = getattr(owner, name), threading.Event(), threading.Event()

    def pausing(*arguments):
        result = original(*arguments)
        if not inside.is_set():
            inside.set()
            go_on.wait()
        return result

    monkeypatch.setattr(owner, name, pausing)
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(call)
        try:
            assert inside.wait(30)
            yield go_on
        finally:
            go_on.set()
        done.result()


@pytest.mark.parametrize("before", [[], FIRST], ids=["unused", "used"])
def test_four_children_each_add_their_hundred(connect, store, before):
    nb = connect()
    if before:
        nb.learn_many(before)
    with in_children(4, lambda child: learn_share(nb, child)):
        pass
    assert nb.info()["documents"] == 400 + len(before)
    assert_batch_fit(store, before + ALL)


def test_children_lose_nothing_when_the_parent_closes_first(connect, store):
    def learn_around_the_close(child):
        nb.learn_many(SHARES[child][:50])
        barrier.wait(30)
        barrier.wait(30)
        nb.learn_many(SHARES[child][50:])

    nb, barrier = connect(), FORK.Barrier(5)
    nb.learn_many(FIRST)
    with in_children(4, learn_around_the_close):
        barrier.wait(30)
        nb.close()
        barrier.wait(30)
    assert_batch_fit(store, FIRST + ALL)


def test_a_busy_thread_in_the_parent_neither_blocks_the_children_nor_loses_records(connect, store):
    def keep_busy():
        for seed in count(10):
            nb.learn_many(batch := made_up(3, seed=seed))
            nb.tag("w0 w1")
            learned.extend(batch)
            started.set()
            if stop.wait(0.001):
                return

    nb, learned = connect(remember="1h"), []  # a span of time starts the upkeep thread too
    started, stop = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_busy)
        try:
            assert started.wait(30)
            with in_children(4, lambda child: learn_share(nb, child)):
                pass
        finally:
            stop.set()
        busy.result()
    assert_batch_fit(store, learned + ALL)


def _learn_in_pool(child):
    learn_share(_learn_in_pool.nb, child)


def test_a_fork_pool_shares_a_global_classifier(connect, store, monkeypatch):
    monkeypatch.setattr(_learn_in_pool, "nb", connect(), raising=False)
    _learn_in_pool.nb.learn_many(FIRST)
    with FORK.Pool(2, maxtasksperchild=1) as pool:
        pool.map_async(_learn_in_pool, range(4), chunksize=1).get(60)
    assert_batch_fit(store, FIRST + ALL)


def test_a_child_gets_a_whole_copy_of_a_model_in_memory_even_in_mid_commit(monkeypatch):
    def learn_alone(child):
        learn_share(nb, child)
        assert nb.info()["documents"] == 110

    def before_fork(file, wait_for_the_commit=SQLiteFile.before_fork):
        if file is nb._store._file:
            go_on.set()  # The commit goes on only once the fork has begun.
        wait_for_the_commit(file)

    monkeypatch.setattr(SQLiteFile, "before_fork", before_fork)
    with Classifier() as nb:
        with (
            paused_in_a_thread(
                monkeypatch, sqlite_commits, "_changed_totals", lambda: nb.learn_many(FIRST)
            ) as go_on,
            in_children(2, learn_alone),
        ):
            pass
        assert nb.info()["documents"] == 10


def test_a_child_can_tag_though_a_thread_of_the_parent_was_reading_the_totals(connect, monkeypatch):
    nb = connect()
    nb.learn_many(FIRST)
    with (
        paused_in_a_thread(monkeypatch, counters, "ClassSums", nb.info),
        in_children(1, lambda child: learn_share(nb, child)),
    ):
        pass
