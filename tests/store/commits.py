"""Small commits, and ways to look at what a store made of them."""

import numpy as np

from stream_nb.store import protocol
from stream_nb.store.protocol import TABLES, Cells, first_state
from stream_nb.store.redis import commits as redis_commits
from stream_nb.store.row_format import decode_row
from stream_nb.store.rows import decode_histogram
from stream_nb.store.sqlite import commits as sqlite_commits
from tests.models import stored_table


def start(store, replace=False):
    generation = store.stage()
    store.put(generation, "state", first_state(b"meta", 0, 0))
    assert store.publish(generation, replace)
    return generation


def merge_every_commit(monkeypatch):
    monkeypatch.setattr(redis_commits, "INCREMENT_MICROSECONDS", -1)
    monkeypatch.setattr(sqlite_commits, "_MIRRORED_ROWS", 0)


def refuse_transactions(store):
    """As if its Redis user lacked the commands."""
    store._commits._may_transact = False


def cells(rows):
    """From {key: [(class id, occurrences, documents, guard), ...]}."""
    numbers = np.array([change for changes in rows.values() for change in changes], np.int64).reshape(-1, 4)
    return Cells(list(rows), np.array(list(map(len, rows.values())), np.int64), numbers)


def adding(*keys):
    return cells({key: [(1, 1, 1, 0)] for key in keys})


def head(store):
    return store.read({}, histograms=True).head


def rows(store):
    return {key: decode_row(value) for key, value in stored_table(store, "rows").items()}


def everything(store):
    found = {table: stored_table(store, table) for table in TABLES if table not in ("state", "histograms")}
    now = head(store)
    found["histograms"] = {key: decode_histogram(value) for key, value in now.histograms.items()}
    found["queues"] = [list(store.queue(queue, 100).items()) for queue in protocol.QUEUES]
    return found | {"head": (now.cursor.version, now.time, now.meta, now.counters)}


WHOLE = {
    "writes": {"positions": {b"p": b"10"}, "human": {b"page": b"ids"}, "state": {b"meta": b"new"}},
    "learned": {b"id": b"entry"},
    "counters": {b"documents:1:": 2},
    "cells": cells({b"a": [(1, 5, 2, 0), (2, 1, 1, 0)], b"b": [(1, 1, 1, 0)]}),
}
