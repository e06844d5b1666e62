"""Records leave the ledger oldest first. Under --forget-after, that unlearns them.

To the store this is one more writer, whose commits say what they assume. So any number of processes may do it
at once, and any of them may be cut off at any point.
"""

from collections import Counter
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from stream_nb.core import bounds
from stream_nb.core.errors import UnknownModel
from stream_nb.learning.committer import CommitSizer, Committer, Wait, give_up
from stream_nb.learning.delta import Delta
from stream_nb.lifecycle.follower import is_copying
from stream_nb.model import counters, ledger
from stream_nb.model.catalogue import COPIER, LEVEL_WITH
from stream_nb.model.ledger import Entry, Slot
from stream_nb.model.state import Model, read_model
from stream_nb.store.protocol import ABSENT, QUEUES, TIME_BYTES, Commit, Conflict, Entries, Queue, Role, Store

_FIRST_READ = 32  # ledger entries; their size says how many to read next
_MOST_SLOTS = 20_000  # that are read to find the oldest, where pages overlap in time
_END_OF_TIME = 2**62
_OTHERS: tuple[Role, ...] = ("candidate", "previous")


class _Busy(Exception):
    """Come back later: a switch is bringing this generation level."""


class _Due(NamedTuple):
    """Some slots, the pages that hold them, and what becomes of those pages."""

    slots: list[Slot]
    assumed: Entries
    written: Entries


class Expiry:
    """Safe to share between threads."""

    def __init__(self, store: Store, wait: Wait = give_up) -> None:
        self._store, self.committer, self._sizer = store, Committer(store, wait), CommitSizer()
        self._others_lag = True

    def expire(self, now: int | None = None, most: int | None = None, seen: Model | None = None) -> int:
        """Takes what is due off the ledger, and returns how many records that was.

        `now` is in epoch microseconds, and by default the store's time. `most` holds for each queue. Without
        it, the candidate and the previous model also forget what this one has.
        `seen` is the model as it has just been found, which can save a read.
        """
        if seen and not ledger.expires_by_age(seen.settings):
            model = self.committer.last_read = seen
        else:
            model, reading = self.committer.read({})
            now = now or reading.now
        span = ledger.span(model.settings)
        forgets = bool(model.settings.forget_after)
        if span == "all":
            return 0
        if forgets:
            self._queue_by_date()
        before = _END_OF_TIME if isinstance(span, int) else (now or 0) - ledger.microseconds(span)
        total = sum(self._expire(queue, before, most, forgets) for queue in QUEUES)
        self._others_lag |= total > 0
        if forgets and most is None and self._others_lag:
            self._others_lag = False
            self._forget_elsewhere(before)
        return total

    def drop_awaiting(self) -> None:
        """Drops the messages that have waited too long for a label."""
        model = self.committer.model
        if model.settings.await_labels:
            oldest = ledger.oldest_awaited(model.settings, self.committer.now())
            generation, room = model.head.cursor.generation, model.settings.await_max_bytes
            with suppress(Conflict):  # the model has been replaced, and the next round will see that
                self.committer.patiently(self._store.hold, generation, {}, oldest, room)

    def _forget_elsewhere(self, before: int) -> None:
        for role in _OTHERS:
            try:
                other = Expiry(self._store.in_role(role))
                other._queue_by_date()
                for queue in QUEUES:
                    first = [ledger.decode_page(page).born for page in self._store.queue(queue, 1).values()]
                    if first or before < _END_OF_TIME:
                        other._expire(queue, min([before, *first]), None, forgets=True)
            except UnknownModel:
                continue
            except _Busy:
                self._others_lag = True

    def _expire(self, queue: Queue, before: int, most: int | None, forgets: bool) -> int:
        done, span = 0, ledger.span(self.committer.model.settings)
        while (most is None or done < most) and ledger.span((model := self.committer.model).settings) == span:
            size = self._sizer.records if most is None else min(self._sizer.records, most - done)
            if model.settings.field_pairs:
                size = min(size, bounds.PAIRED_RECORDS_PER_STEP)
            if before == _END_OF_TIME and isinstance(span, int):
                size = min(
                    size,
                    model.count(counters.slots_of(queue)) - model.count(counters.expired_of(queue)) - span,
                )
            commit = self.committer.patiently(
                _expiry_commit, self._store, model, queue, size, before, forgets
            )
            if commit is None:
                break
            records = commit.counters[counters.expired_of(queue)]
            if self._sizer.fits(commit, max(records, 1), len(model.labels)) and self._apply(commit):
                done += records
        return done

    def _queue_by_date(self) -> None:
        """For a model that learned dated records while it did not forget."""
        while not (began := self.committer.model).meta.queued_by_date:
            is_done = True
            for queue in QUEUES:
                for pages in self._store.scan(queue, 4):
                    commit = self.committer.patiently(
                        _dating_commit, self._store, self.committer.model, queue, pages
                    )
                    is_done &= self._apply(commit)
            if is_done and (model := self.committer.model).settings == began.settings:
                self._apply(model.commit(0, model.meta.but(queued_by_date=True), frees=True))

    def _apply(self, commit: Commit) -> bool:
        if self._store.role != "current" and not commit.is_empty:
            # Its queues now differ from the model's, so the next switch must compare them all.
            _, reading = self.committer.read({"notes": [COPIER.key, LEVEL_WITH.key]})
            token, level = reading.values["notes"]
            if is_copying(token, reading.now):
                raise _Busy
            cursor = LEVEL_WITH.decode(level)
            commit.assumes["notes"] = {COPIER.key: token, LEVEL_WITH.key: level}
            unknown = LEVEL_WITH.encode(cursor and cursor._replace(stamp=b"-"))
            commit.writes["notes"] = {COPIER.key: ABSENT, LEVEL_WITH.key: unknown}
        is_applied = self.committer.apply(commit)
        self.committer.read({})
        return is_applied


def has_evicted_since(store: Store, time: int) -> bool:
    """Whether records that were learned after this time may have left the ledger, and still count."""
    first = [ledger.decode_page(page).born for page in store.queue("human", 1).values()]
    return read_model(store).count(counters.EVICTED) > 0 and min(first, default=_END_OF_TIME) > time


def _expiry_commit(
    store: Store, model: Model, queue: Queue, most: int, before: int, forgets: bool
) -> Commit | None:
    """It takes up to `most` slots from before that time off a queue. None if there is none."""
    if most <= 0 or not (due := _due(store, queue, most, before)).slots:
        return None
    stored = _first_entries(store, model, due.slots)
    if (count := sum(1 for _ in takewhile(lambda slot: slot.key in stored, due.slots))) < len(due.slots):
        return _expiry_commit(store, model, queue, count, before, forgets)
    delta, leaving, later, evicted = Delta(), {}, [], 0
    for slot in due.slots:
        # `revert` can give an id a second slot.
        if not (entry := _entry_in(slot, queue, stored)) or slot.key in leaving:
            continue
        if forgets and entry.dated > slot.time:  # it has had a label with a later date since
            later.append(slot._replace(time=entry.dated))
            continue
        leaving[slot.key] = ABSENT
        if entry.bag is not None and forgets:
            delta.unlearn(entry.after_merges(model.meta.merged), ledger.learned_at(stored[slot.key]))
        elif entry.bag is not None:
            evicted += entry.weight
    expired = counters.expired_of(queue)
    return model.commit(
        # How many are due was worked out from this counter, which another learner's expiry would move.
        assumes={queue: due.assumed, "ledger": stored, **model.unchanged(expired)},
        # A label by id would take an evicted record's content from its awaiting message, and count it again.
        writes={
            queue: due.written | ledger.pages(sorted(later)),
            "ledger": leaving,
            "awaiting": leaving if evicted and model.settings.await_labels else {},
        },
        counters={**delta.counters(), expired: len(due.slots) - len(later), counters.EVICTED: evicted},
        cells=delta.cells(model.settings.field_pairs),
        frees=True,
    )


def _dating_commit(store: Store, model: Model, queue: Queue, pages: Entries) -> Commit:
    """It moves the slots on these pages to their records' dates."""
    slots = [slot for page in pages.values() for slot in ledger.decode_page(page).slots()]
    dated: list[Slot] = []
    while rest := slots[len(dated) :]:
        stored = _first_entries(store, model, rest)
        for slot in takewhile(lambda slot: slot.key in stored, rest):  # noqa: B023
            entry = _entry_in(slot, queue, stored)
            dated.append(slot._replace(time=entry.dated) if entry else slot)
    if dated == slots:
        return model.commit()
    written = dict.fromkeys(pages, ABSENT) | ledger.pages(sorted(dated))
    return model.commit(assumes={queue: pages}, writes={queue: written}, frees=True)


def _entry_in(slot: Slot, queue: Queue, stored: Entries) -> Entry | None:
    """None if the slot stands for nothing, or for the marker of an erased id, which stays for good."""
    entry = ledger.decode_entry(stored[slot.key]) if stored[slot.key] else None
    is_its = entry and (entry.born, entry.auto) == (slot.born, queue == "auto") and not entry.is_erased
    return entry if is_its else None


def _first_entries(store: Store, model: Model, slots: list[Slot]) -> Entries:
    """The ledger entries of as many slots as fit in one step."""
    stored: Entries = {}
    size, count, step = 0, 0, _FIRST_READ
    while count < len(slots) and size <= bounds.STEP_BYTES:
        some = [slot.key for slot in slots[count : count + step]]
        values = store.read({"ledger": some}, model.head.cursor).values["ledger"]
        stored.update(zip(some, values, strict=True))
        size, count = size + sum(map(len, values)), count + len(some)
        step = min(4 * step, max(1, bounds.STEP_BYTES * count // (4 * size + 1)))  # a quarter of the room
    return stored


def _due(store: Store, queue: Queue, most: int, before: int) -> _Due:
    """The oldest slots. A page's key starts with a time that none of its slots is before."""
    limit = 1 + most // ledger.PAGE_SIZE if before == _END_OF_TIME else 1
    while True:
        pages = store.queue(queue, limit + 1)
        unread = int.from_bytes(pages.popitem()[0][:TIME_BYTES]) if len(pages) > limit else _END_OF_TIME
        slots = {key: ledger.decode_page(page).slots() for key, page in pages.items()}
        last = min(unread, before - 1)
        found = sorted((slot, key) for key, some in slots.items() for slot in some if slot.time <= last)[
            :most
        ]
        if len(found) == most or unread >= before or (found and sum(map(len, slots.values())) > _MOST_SLOTS):
            break
        limit *= 4
    due = _Due([slot for slot, _ in found], {}, {})
    for key, taken in Counter(key for _, key in found).items():
        due.assumed[key] = pages[key]
        due.written.update({key: ABSENT} | ledger.pages(slots[key][taken:]))
    return due
