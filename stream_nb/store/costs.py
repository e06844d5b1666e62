"""How long a commit holds Redis, in microseconds, for each way to apply it.

The weights are fitted to the slow log of Redis 7.0 on a 2-core cloud machine. A commit does not know how wide
its rows are, so each is charged as if it had every class. That makes the bound hold for any model.
"""

from collections.abc import Iterator

import numpy as np

from stream_nb.core.bounds import COMMIT_MICROSECONDS
from stream_nb.store.protocol import Commit, Entries
from stream_nb.text.keys import field_columns

_PER_STORED_BYTE = 0.2  # of a row that Lua takes apart; a class takes three bytes or more
_PER_ROW = 2.5
_PER_WRITTEN_ROW = 1.0  # while the table grows. Replacing a row takes two thirds of that


def incrementing(commit: Commit) -> float:
    """The commit as changes, which Lua adds to the rows."""
    rows = len(commit.cells.keys) * (_PER_ROW + 0.2 * commit.classes) + len(commit.cells.numbers)
    erased = _PER_ROW * len(commit.erase) + _PER_STORED_BYTE * sum(map(len, commit.erase.values()))
    return rows + erased + 2 * _entries(commit) + _totals(commit)


def merged(commit: Commit, by_script: bool) -> float:
    """The commit as finished rows, which Redis only has to write. Passing them through Lua costs more."""
    rows = (len(commit.cells.keys) + len(commit.erase)) * (_PER_WRITTEN_ROW + 0.006 * commit.classes)
    return (rows + _entries(commit)) * (2 if by_script else 1) + _totals(commit)


def row_steps(rows: Entries) -> Iterator[Entries]:
    """Stored rows in parts that one commit can fold or erase, with time left for the totals."""
    step, cost = {}, 0.0
    for key, value in rows.items():
        step[key] = value
        if (cost := cost + _PER_ROW + _PER_STORED_BYTE * len(value)) > COMMIT_MICROSECONDS / 2:
            yield step
            step, cost = {}, 0.0
    if step:
        yield step


def _entries(commit: Commit) -> float:
    written, assumed = [commit.learned, *commit.writes.values()], commit.assumes.values()
    size = sum(sum(map(len, entries.values())) for entries in (*written, *assumed))
    return 0.7 * sum(map(len, written)) + 0.15 * sum(map(len, assumed)) + size / 1000


def _totals(commit: Commit) -> float:
    """Each class that changes has a histogram to unpack and pack, and three counters for each namespace."""
    classes = int(np.count_nonzero(np.bincount(commit.cells.numbers[:, 0])))
    fields = field_columns(commit.cells.keys).values()
    in_fields = sum(min(classes, int(commit.cells.widths[columns].sum())) for columns in fields)
    return 10 * classes + 3 * (len(commit.counters) + 3 * (classes + in_fields))
