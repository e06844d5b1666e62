"""Changes to some ids' ledger entries, and the commits that also bring the counts and queues in line."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import TypeVar

from stream_nb.core.bounds import CURATION_MICROSECONDS
from stream_nb.core.settings import Limits
from stream_nb.learning.classes import Classes
from stream_nb.learning.committer import CommitSizer, Committer, wait_briefly
from stream_nb.learning.delta import Delta
from stream_nb.model import counters, ledger
from stream_nb.model.history import History
from stream_nb.model.ledger import Entry, Slot
from stream_nb.model.state import Model
from stream_nb.store.protocol import ABSENT, QUEUES, VERSION_BYTES, Commit, Entries, Store

_T = TypeVar("_T")


class Revision:
    """`stored` holds what the ledger had for the ids, and the commit assumes that it still does."""

    def __init__(self, model: Model, now: int, stored: Entries, limits: Limits | None = None) -> None:
        self.model, self.now, self.stored = model, now, stored
        self.until = now  # the next commit's records arrive after this
        self.classes = Classes(model, limits or Limits())
        self._before = {key: self._decoded(stored[key]) for key in compress(stored, stored.values())}
        self._after: dict[bytes, History | None] = {}
        self._recounted: set[bytes] = set()
        self._evicted: set[bytes] = set()
        self._arrivals: tuple[list[bytes], list[bytes]] = ([], [])  # new ids: human, automatic
        self._moves: tuple[list[bytes], list[bytes]] = ([], [])  # ids that changed queue
        self._no_longer_awaiting: list[bytes] = []

    @property
    def has_known_ids(self) -> bool:
        return bool(self._before)

    def history(self, key: bytes) -> History | None:
        if key in self._after:
            return self._after[key]
        return History.of(entry, self.model) if (entry := self._before.get(key)) else None

    def arrive(self, key: bytes, auto: bool) -> History:
        """Gives a new id its slot in a queue."""
        self._arrivals[auto].append(key)
        return History(self.now + len(self._arrivals[auto]) - 1, auto)

    def put(
        self, key: bytes, history: History | None, *, was_auto: bool | None = None, recount: bool = False
    ) -> None:
        """An id gets a slot in the other queue if `was_auto` no longer holds.

        `recount` unlearns and learns it even if it ends up as it was, which restores pruned words.
        """
        self._after[key] = history
        if history and was_auto not in (None, history.auto):
            self._moves[history.auto].append(key)
        if recount:
            self._recounted.add(key)

    def evict(self, key: bytes) -> None:
        """The stored entry leaves the ledger, and stays learned."""
        self._evicted.add(key)
        self._after[key] = None

    def stop_awaiting(self, key: bytes) -> None:
        self._no_longer_awaiting.append(key)

    def commit(self) -> Commit:
        delta, learned, rewritten, evicted = Delta(), {}, {}, 0
        renames, entries = len(self.model.meta.renames), {}
        for key, history in self._after.items():
            old, new = (
                self._before.get(key),
                history.entry(self.classes.ids_of, renames) if history else None,
            )
            if new:
                entries[key] = new
            if old and key in self._evicted:
                evicted += old.weight if old.bag is not None else 0
                old = None
            if old and new and key not in self._recounted and _counted(old) == _counted(new):
                if old != new:  # its counts stay those of the version that learned it
                    rewritten[key] = self.stored[key][:VERSION_BYTES] + ledger.encode(new)
                continue
            if old:
                delta.unlearn(old, ledger.learned_at(self.stored[key]))
            if new is None:
                rewritten[key] = ABSENT
                continue
            delta.learn(new)
            learned[key] = ledger.encode(new)
        commit = self._commit(delta, learned, rewritten, entries)
        commit.frees = all(new.bag is None and key in self._before for key, new in entries.items())
        if evicted:
            commit.counters[counters.EVICTED] = evicted
        return commit

    def commit_new(self, delta: Delta, ids: Sequence[bytes], entries: Sequence[Entry]) -> Commit:
        """For new ids with human labels, born from `now` on."""
        self._arrivals[False].extend(ids)
        self.until = self.now + len(ids)
        dated = dict(zip(ids, entries, strict=True)) if self.model.settings.forget_after else {}
        return self._commit(delta, dict(zip(ids, map(ledger.encode, entries), strict=True)), {}, dated)

    def _commit(
        self, delta: Delta, learned: Entries, rewritten: Entries, entries: dict[bytes, Entry]
    ) -> Commit:
        meta, still_empty = self.classes.changed()
        commit = self.model.commit(
            self.until,
            meta,
            assumes={"ledger": self.stored, **self.model.unchanged(*still_empty)},
            writes={"ledger": rewritten},
            learned=learned,
            counters=delta.counters(),
            cells=delta.cells(meta.settings.field_pairs),
        )
        for queue, ids, moved in zip(QUEUES, self._arrivals, self._moves, strict=True):
            if ids or moved:
                commit.counters[counters.slots_of(queue)] = len(ids) + len(moved)
                commit.writes[queue] = self._pages(ids, moved, entries)
        if self._moves[True]:
            commit.counters[counters.VACATED] = len(self._moves[True])
        if self._no_longer_awaiting:
            commit.writes["awaiting"] = dict.fromkeys(self._no_longer_awaiting, ABSENT)
        return commit

    def _pages(self, arrived: list[bytes], moved: list[bytes], entries: dict[bytes, Entry]) -> Entries:
        if self.model.settings.forget_after:
            return ledger.pages(
                sorted(Slot(entries[key].dated, entries[key].born, key) for key in arrived + moved)
            )
        pages = ledger.plain_pages(self.now, arrived)
        for key in moved:
            pages |= ledger.plain_pages(entries[key].born, [key])
        return pages

    def _decoded(self, stored: bytes) -> Entry:
        return ledger.decode_entry(stored).after_merges(self.model.meta.merged)


def _counted(entry: Entry) -> object:
    return entry.class_id, entry.label_ids, entry.bag, entry.weight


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
                if not self._sizer.fits(commit, len(some), model.width):
                    continue
                if not self.committer.apply(commit):
                    self._sizer.shrink(len(some))
                    continue
            start += len(some)
            yield result
