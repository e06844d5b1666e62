"""The embedded backend's awaiting messages, with their index by time and their total size."""

from collections.abc import Iterator

from stream_nb.store.damage import whole_number
from stream_nb.store.protocol import ABSENT, AWAITING_OVERHEAD, TIME_BYTES, Entries
from stream_nb.store.sqlite.tables import Tables

_SIZE = b"awaiting_bytes"


def put(tables: Tables, entries: Entries) -> int:
    """Adds, replaces or deletes messages. Returns the new total size."""
    size = whole_number(tables.get("state", [_SIZE])[0] or b"0")
    size -= _index(tables, tables.entries("awaiting", list(entries)), keep=False)
    size += _index(tables, entries, keep=True)
    tables.put("awaiting", entries)
    tables.put("state", {_SIZE: b"%d" % size})
    return size


def hold(tables: Tables, entries: Entries, oldest: int, max_bytes: int) -> None:
    size, gone = put(tables, entries), []
    for slot, cost in _slots(tables):
        if size <= max_bytes and int.from_bytes(slot[:TIME_BYTES]) >= oldest:
            break
        size -= whole_number(cost)
        gone.append(slot)
    if gone:
        tables.put("awaiting_times", dict.fromkeys(gone, ABSENT))
        tables.put("awaiting", {slot[TIME_BYTES:]: ABSENT for slot in gone})
        tables.put("state", {_SIZE: b"%d" % size})


def move(giver: Tables, taker: Tables) -> None:
    for name in ("awaiting", "awaiting_times"):
        giver.hand_over(name, taker)
    taker.put("state", giver.entries("state", [_SIZE]))
    giver.put("state", {_SIZE: ABSENT})


def _index(tables: Tables, entries: Entries, keep: bool) -> int:
    """Adds entries to the index by time, or takes them out. Returns their size."""
    costs = {
        value[:TIME_BYTES] + key: len(key) + len(value) + AWAITING_OVERHEAD
        for key, value in entries.items()
        if value
    }
    tables.put("awaiting_times", {slot: b"%d" % cost if keep else ABSENT for slot, cost in costs.items()})
    return sum(costs.values())


def _slots(tables: Tables) -> Iterator[tuple[bytes, bytes]]:
    start = b""
    while slots := tables.ordered("awaiting_times", 64, start):
        yield from slots.items()
        start = next(reversed(slots)) + b"\0"
