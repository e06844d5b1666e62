"""How many records go into one commit. Redis serves nobody else while a commit runs, so each is bounded."""

from stream_nb.core.bounds import COMMIT_MICROSECONDS, MERGE_SECONDS
from stream_nb.store import costs
from stream_nb.store.protocol import Commit, Sizing

_TARGET_SHARE = 0.8  # of the bound; aiming lower leaves room for batches that cost more than the last
_LEAST_SHARE = 0.2  # however slow the merging is; below this, commits gain little over incrementing ones
_FIRST_RECORDS, _MOST_RECORDS = 2000, 10_000


class CommitSizer:
    """What a batch costs is only known once it is summed, so each commit sizes the next."""

    def __init__(self, microseconds: int = COMMIT_MICROSECONDS) -> None:
        self.records, self._bound = _FIRST_RECORDS, microseconds
        self._last = Sizing()  # of the last commit, with what the store had to say about it
        self._last_share, self._target = 0.0, _TARGET_SHARE
        self._by_script = True  # the slower way, until the store says otherwise

    def fits(self, commit: Commit, records: int, classes: int) -> bool:
        """If not, build the commit again from `self.records`, which is now fewer."""
        self._hear(self._last)
        commit.classes = max(commit.classes, classes)
        commit.sizing = self._last = Sizing(can_shrink=records > 1)
        cost = costs.merged(commit, self._by_script)
        share = self._last_share = cost / self._bound
        if share > self._target or records >= self.records:
            # The power is above 1 because cost grows more slowly than the number of records.
            wanted = int(records * (self._target / max(share, self._target / 8)) ** 1.15)
            self.records = max(1, min(wanted, _MOST_RECORDS))
        # One built before the target fell would outlast the patience of small commits, and be wasted.
        return share <= min(1, 2 * self._target) or records <= 1

    def shrink(self, records: int) -> None:
        """After a conflict: a commit that is built sooner is less likely to be overtaken again."""
        self.records = max(1, min(self.records, records) // 2) if records > 1 else self.records

    def _hear(self, report: Sizing) -> None:
        if report.by_script is not None:
            self._by_script = report.by_script
        # Merging takes as long as this machine needs, so beside small commits it is measured, not estimated.
        wanted = self._last_share * MERGE_SECONDS / report.merge_seconds if report.merge_seconds else 1
        self._target = max(_LEAST_SHARE, min(wanted, 1.3 * self._target, _TARGET_SHARE))
