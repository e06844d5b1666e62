"""Changing ledger entries in commits that each hold Redis briefly."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from stream_nb.bounds import CURATION_MICROSECONDS
from stream_nb.learning.commit_sizer import CommitSizer
from stream_nb.learning.committer import Committer, wait_briefly
from stream_nb.learning.revision import Revision
from stream_nb.store.protocol import Commit, Store

_T = TypeVar("_T")


class Reviser:
    def __init__(self, store: Store) -> None:
        self.committer, self._sizer = Committer(store, wait_briefly), CommitSizer(CURATION_MICROSECONDS)

    def revise(
        self, keys: Sequence[bytes], change: Callable[[Revision], tuple[Commit, _T]], dry_run: bool = False
    ) -> Iterator[_T]:
        """Gives `change` some of the entries at a time, and yields its result once its commit is made.

        It is called again for the same entries if another writer gets in between.
        """
        start = 0
        while start < len(keys):
            some = keys[start : start + self.committer.model.within_a_step(self._sizer.records)]
            model, reading = self.committer.read({"ledger": some})
            stored = dict(zip(some, reading.values["ledger"], strict=True))
            commit, result = change(Revision(model, reading.now, stored))
            if not (dry_run or commit.is_empty):
                if not self._sizer.fits(commit, len(some), len(model.labels)):
                    continue
                if not self.committer.apply(commit):
                    self._sizer.shrink(len(some))
                    continue
            start += len(some)
            yield result
