"""How many records go into one commit. Redis serves nobody else while a commit runs, so each is bounded."""

from stream_nb.bounds import COMMIT_MICROSECONDS
from stream_nb.store import costs
from stream_nb.store.protocol import Commit

_TARGET_SHARE = 0.8  # of the bound; aiming lower leaves room for batches that cost more than the last
_FIRST_RECORDS, _MOST_RECORDS = 2000, 10_000
# How many commits increment after merged ones were overtaken. Enough that trying again wastes little.
_INCREMENTING_COMMITS = 50


class CommitSizer:
    """What a batch costs is only known once it is summed, so each commit sizes the next."""

    def __init__(self) -> None:
        self.records = _FIRST_RECORDS
        self._incrementing = 0  # commits to go

    def fits(self, commit: Commit, records: int, classes: int) -> bool:
        """If not, build the commit again from `self.records`, which is now fewer.

        It also tells the store, through the commit, which way of applying it this size is good for.
        """
        commit.classes = max(commit.classes, classes)
        commit.increments = self._incrementing > 0
        commit.on_overtaken = self._increment_for_a_while if records > 1 else None
        share = (costs.incrementing if commit.increments else costs.merged)(commit) / COMMIT_MICROSECONDS
        if share > _TARGET_SHARE or records >= self.records:
            # The power is above 1 because cost grows more slowly than the number of records.
            wanted = int(records * (_TARGET_SHARE / max(share, 0.1)) ** 1.15)
            self.records = max(1, min(wanted, _MOST_RECORDS))
        if share > 1 and records > 1:
            return False
        self._incrementing = max(0, self._incrementing - 1)
        return True

    def shrink(self, records: int) -> None:
        """After a conflict: a commit that is built sooner is less likely to be overtaken again."""
        self.records = max(1, min(self.records, records) // 2) if records > 1 else self.records

    def _increment_for_a_while(self) -> None:
        self._incrementing = _INCREMENTING_COMMITS
