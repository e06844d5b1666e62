"""How many records go into one commit. Redis serves nobody else while a commit runs, so each is bounded."""

import math

from stream_nb.store.protocol import Commit

# In the time that one row takes; about 50 ms in all. More would learn faster, since records share rows.
BUDGET = 16_000
_MOST = 10_000


def cost(commit: Commit, classes: int) -> float:
    """Rows get wider, and slower to change, with the number of classes."""
    cells = len(commit.cells.numbers) // 4
    entries = len(commit.learned) + sum(map(len, commit.writes.values())) + len(commit.counters)
    size = sum(map(len, commit.learned.values())) + sum(map(len, commit.assumes.get("ledger", {}).values()))
    return len(commit.cells.keys) * (0.35 + math.sqrt(classes) / 5) + 0.3 * cells + entries + size / 1000


class Pace:
    """What a batch costs is only known once it is summed, so each commit sizes the next."""

    def __init__(self) -> None:
        self.records = 2000

    def fits(self, commit: Commit, records: int, classes: int) -> bool:
        """If not, build the commit again from `self.records`, which is now fewer."""
        share = cost(commit, classes) / BUDGET
        if share > 0.85 or records >= self.records:
            self.records = max(1, min(int(records * (0.85 / max(share, 0.1)) ** 1.2), _MOST))
        return share <= 1 or records <= 1
