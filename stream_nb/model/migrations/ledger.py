"""The step that brings a ledger to format 3."""

from collections.abc import Callable

from stream_nb.core.progress import Advance
from stream_nb.model.state import Model
from stream_nb.store.protocol import Commit, Store

CommitWith = Callable[[Callable[[Model], Commit]], None]


def migrate_ledger(store: Store, commit_with: CommitWith, advance: Advance) -> None:
    for entries in store.scan("ledger", 1000):
        advance(len(entries))
