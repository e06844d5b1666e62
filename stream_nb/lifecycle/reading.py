"""Going through a ledger, or the awaiting messages, in short steps."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from stream_nb.lifecycle.selection import Selection
from stream_nb.model import counters, ledger
from stream_nb.model.history import History
from stream_nb.model.ledger import Awaiting, Entry, Slot
from stream_nb.model.state import Model, read_model
from stream_nb.store.protocol import QUEUES, Entries, Queue, Store, Table

STEP = 1000  # entries read at a time
_PAGES = 40  # read at a time; a page has up to 250 ids


class Step(NamedTuple):
    """`model` was read after the entries, so it has their classes, unless one has lost its records since."""

    model: Model
    entries: Entries

    def decoded(self) -> Iterator[tuple[bytes, Entry]]:
        for key, stored in self.entries.items():
            entry = ledger.decode_entry(stored) if stored else None
            if entry and (entry.bag is None or self.model.has_classes_of(entry)):
                yield key, entry

    def histories(self) -> Iterator[tuple[bytes, History]]:
        return ((key, History.of(entry, self.model)) for key, entry in self.decoded())


def latest(store: Store, model: Model) -> Model:
    return model.at(store.read({}, model.head.cursor).head)


def read_entries(store: Store, model: Model, keys: Sequence[bytes], table: Table = "ledger") -> Step:
    reading = store.read({table: keys}, model.head.cursor)
    return Step(model.at(reading.head), dict(zip(keys, reading.values[table], strict=True)))


def steps(store: Store, selection: Selection, table: Table = "ledger") -> Iterator[Step]:
    """The entries of the selected ids, or without any, all that are there throughout."""
    model, keys = read_model(store), selection.keys
    for start in range(0, len(keys), STEP):
        yield read_entries(store, model, keys[start : start + STEP], table)
    for entries in () if keys else store.scan(table, STEP):
        yield Step(model := latest(store, model), entries)


def steps_of_one_generation(store: Store, selection: Selection) -> Iterator[Step]:
    """Like `steps`, but starts again after a `promote`, `rollback` or `import`."""
    generation = None
    while generation != (now := read_model(store).head.cursor.generation):
        generation = now
        for step in steps(store, selection):
            if step.model.head.cursor.generation != generation:
                break
            yield step


def newest_first(store: Store) -> Iterator[Step]:
    """The ledger, by when each id was first learned. Under forgetting, page by page in order of date."""
    slots = heapq.merge(*(_slots(store, queue) for queue in QUEUES), key=lambda pair: -pair[0].time)
    model, size = read_model(store), STEP // 10
    moved: set[bytes] = set()  # ids that `revert` may have given a second slot in one queue
    while some := list(islice(slots, size)):
        (model, stored), size, entries = read_entries(store, model, [slot.key for slot, _ in some]), STEP, {}
        for (_, born, key), queue in some:
            entry = ledger.decode_entry(stored[key]) if stored[key] else None
            if entry and (entry.born, entry.auto) == (born, queue == "auto") and key not in moved:
                entries[key] = stored[key]
                history = entry.about.history if entry.about and model.count(counters.VACATED) else ()
                if any(one.reverted for one in history):
                    moved.add(key)
        yield Step(model, entries)


def awaiting_steps(
    store: Store, selection: Selection
) -> Iterator[tuple[Model, dict[bytes, tuple[int, Awaiting]]]]:
    """By id, when each message was tagged, and the message. Those that have waited too long come too."""
    for model, entries in steps(store.in_role("current"), selection, "awaiting"):
        decoded = {key: ledger.decode_awaiting(stored, oldest=0) for key, stored in entries.items()}
        yield model, {key: (ledger.tagged_at(entries[key]), one) for key, one in decoded.items() if one}


def _slots(store: Store, queue: Queue) -> Iterator[tuple[Slot, Queue]]:
    before = b"\xff"
    while pages := store.queue_before(queue, before, _PAGES):
        for page in map(ledger.decode_page, pages.values()):
            yield from ((slot, queue) for slot in reversed(page.slots()))
        before = next(reversed(pages))
