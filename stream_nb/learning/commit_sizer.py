"""How many records go into one commit. Redis serves nobody else while a commit runs, so each is bounded."""

import math

from stream_nb.store.protocol import Commit

# The unit of cost is the time that Redis takes to change one row of a ten-class model, about 3 µs. So this
# budget is about 50 ms. A larger one would learn faster, since records share rows.
BUDGET = 16_000
_TARGET_SHARE = 0.85  # of the budget; aiming lower leaves room for batches that cost more than the last
_FIRST_RECORDS, _MOST_RECORDS = 2000, 10_000


def cost(commit: Commit, classes: int) -> float:
    """The weights are fitted to Redis's slow log. Rows get wider, and slower to change, with more classes."""
    cells = len(commit.cells.numbers)
    entries = len(commit.learned) + sum(map(len, commit.writes.values())) + len(commit.counters)
    size = sum(map(len, commit.learned.values())) + sum(map(len, commit.assumes.get("ledger", {}).values()))
    return len(commit.cells.keys) * (0.35 + math.sqrt(classes) / 5) + 0.3 * cells + entries + size / 1000


class CommitSizer:
    """What a batch costs is only known once it is summed, so each commit sizes the next."""

    def __init__(self) -> None:
        self.records = _FIRST_RECORDS

    def fits(self, commit: Commit, records: int, classes: int) -> bool:
        """If not, build the commit again from `self.records`, which is now fewer."""
        share = cost(commit, classes) / BUDGET
        if share > _TARGET_SHARE or records >= self.records:
            # The power is above 1 because cost grows more slowly than the number of records.
            wanted = int(records * (_TARGET_SHARE / max(share, 0.1)) ** 1.2)
            self.records = max(1, min(wanted, _MOST_RECORDS))
        return share <= 1 or records <= 1

    def shrink(self, records: int) -> None:
        """After a conflict: a commit that is built sooner is less likely to be overtaken again."""
        self.records = max(1, min(self.records, records) // 2) if records > 1 else self.records
