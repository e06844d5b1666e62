"""What a commit does to the embedded backend's tables, inside a transaction."""

from typing import cast

import msgspec

from stream_nb.store import protocol
from stream_nb.store.damage import decoder, whole_number
from stream_nb.store.kept_counters import note_made
from stream_nb.store.mirror import Mirror, Mirrors
from stream_nb.store.protocol import ABSENT, Commit, Cursor, Entries
from stream_nb.store.rows import RowTotals, changed_histogram
from stream_nb.store.sqlite import log
from stream_nb.store.sqlite.few_rows import FewRows
from stream_nb.store.sqlite.tables import Tables

_MIRRORED_ROWS = 1000  # a commit with fewer reads them sooner than a mirror could catch up
_decode_writer = decoder(tuple[int, int], "a writer's last commit")  # its sequence number and time


def last_sequence(tables: Tables, writer: bytes) -> int:
    """-1 for a new writer."""
    (last,) = tables.get("writers", [writer])
    return _decode_writer(last)[0] if last else -1


def apply(tables: Tables, commit: Commit, mirrors: Mirrors, is_first: bool) -> None:
    """`is_first` says that its writer is new."""
    parent, committed = log.state(tables)
    cursor = Cursor(parent.generation, parent.version + 1, protocol.new_stamp())
    keys, now = [*commit.cells.keys, *commit.erase], max(committed, commit.time)
    totals = FewRows() if FewRows.can_take(commit) else RowTotals()
    if len(keys) < _MIRRORED_ROWS:
        keys, rows = totals.apply(commit, tables.get("rows", keys), cursor.version)
    else:
        with mirrors.borrow(commit.generation) as mirror:
            keys, rows = totals.apply(commit, _mirrored(tables, mirror, parent, keys), cursor.version)
            # If the transaction fails, no version ever has this stamp, and the mirror starts over.
            mirror.put(cursor, keys, rows)
    writes = cast(dict[str, Entries], dict(commit.writes))
    if awaiting := writes.pop("awaiting", None):
        tables.put_awaiting(awaiting)
    counters, histograms = _changed_totals(tables, totals, commit)
    logged, of_log = log.appended(
        tables, cursor.version, parent.stamp + b" ".join(keys), commit.touched(list(counters))
    )
    learned = dict(zip(commit.learned, commit.ledger_entries(cursor.version), strict=True))
    writers = _silent_writers(tables, commit.writer, now) if is_first else {}
    tables.put_all(
        writes
        | {
            "rows": dict(zip(keys, rows, strict=True)),
            "ledger": learned | writes.get("ledger", {}),
            "counters": counters,
            "histograms": histograms,
            "log": logged,
            "state": writes.get("state", {}) | of_log | log.new_state(cursor, now),
            "writers": writers | {commit.writer: msgspec.msgpack.encode([commit.sequence, now])},
        }
    )
    commit.sizing.by_script = False
    note_made(commit, parent.stamp, cursor, now, counters)


def _mirrored(tables: Tables, mirror: Mirror, cursor: Cursor, keys: list[bytes]) -> list[bytes]:
    if mirror.cursor != cursor:
        changed = log.changed_rows(tables, mirror.cursor, cursor, protocol.LOG_MAX_BYTES)
        mirror.catch_up(cursor, changed, has_rows=bool(tables.ordered("rows", 1)))
    if None in (rows := mirror.get(keys)):
        unknown = mirror.unknown(keys)
        mirror.put(cursor, unknown, tables.get("rows", unknown))
        rows = mirror.get(keys)
    return cast(list[bytes], rows)


def _changed_totals(tables: Tables, totals: RowTotals | FewRows, commit: Commit) -> tuple[Entries, Entries]:
    """The counters and the histograms that change, with their new values."""
    amounts = totals.counters
    amounts.update(commit.counters)
    stored = tables.entries("counters", [name for name, amount in amounts.items() if amount])
    sums = {name: whole_number(value or b"0") + amounts[name] for name, value in stored.items()}
    changes = {b"%d" % class_id: change for class_id, change in totals.histograms.items()}
    stored = tables.entries("histograms", list(changes))
    return (
        {name: b"%d" % total if total else ABSENT for name, total in sums.items()},
        {key: changed_histogram(stored[key], change) for key, change in changes.items()},
    )


def _silent_writers(tables: Tables, near: bytes, now: int) -> Entries:
    """Each new writer clears a few old ones away."""
    sample, cutoff = tables.ordered("writers", 4, near), now - protocol.WRITER_LIFE
    return {key: ABSENT for key, seen in sample.items() if _decode_writer(seen)[1] < cutoff}
