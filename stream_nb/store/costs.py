"""How long a commit holds Redis, in microseconds, for each of the two ways to apply it.

The weights are fitted to the slow log of Redis 7.0 on a 2-core cloud machine. A commit does not know how wide
its rows are, so each is charged as if it had every class. That makes the bound hold for any model.
"""

import numpy as np

from stream_nb.store.protocol import Commit


def incrementing_row(classes: int) -> float:
    """Lua takes a row apart and puts it together again, number by number."""
    return 1.8 + 0.25 * classes


def incrementing(commit: Commit) -> float:
    """The commit as changes, which Lua adds to the rows."""
    erased_cells = sum(map(len, commit.erase.values())) / 3  # a cell takes three bytes or more
    rows = len(commit.cells.keys) * incrementing_row(commit.classes) + len(commit.cells.numbers)
    return rows + 2 * len(commit.erase) + 0.6 * erased_cells + 1.5 * _besides_rows(commit)


def merged(commit: Commit) -> float:
    """The commit as finished rows, which Lua only has to write."""
    rows = len(commit.cells.keys) + len(commit.erase)
    return rows * (0.7 + 0.01 * commit.classes) + _besides_rows(commit)


def _besides_rows(commit: Commit) -> float:
    written = [commit.learned, *commit.writes.values()]
    assumed = commit.assumes.values()
    size = sum(sum(map(len, entries.values())) for entries in (*written, *assumed))
    # Each class that changes has three totals to add to, and a histogram to unpack and pack.
    classes = int(np.count_nonzero(np.bincount(commit.cells.numbers[:, 0])))
    entries = 0.8 * sum(map(len, written)) + 0.25 * sum(map(len, assumed)) + 2.5 * len(commit.counters)
    return entries + size / 500 + 20 * classes
