"""Checking that all of a model can be read and that its parts agree, at one version, beside live learners."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from stream_nb.core import bounds
from stream_nb.core.errors import DamagedModel
from stream_nb.core.progress import Advance, unwatched
from stream_nb.learning.delta import Delta
from stream_nb.lifecycle.snapshot import contents, with_restarts
from stream_nb.maths.bayes.counts import Integers
from stream_nb.model import counters, ledger
from stream_nb.model.catalogue import note_of
from stream_nb.model.layer_notes import is_layer_sound
from stream_nb.model.ledger import EVERY
from stream_nb.model.meta import Meta, decode_meta
from stream_nb.store.damage import decoding, whole_number
from stream_nb.store.protocol import ABSENT, QUEUES, Store, Table
from stream_nb.store.row_format import decode_row
from stream_nb.store.rows import RowTotals, decode_histogram
from stream_nb.text.embeddings.encoder import SCALE
from stream_nb.text.keys import VECTOR, namespace, readable
from stream_nb.text.vectors import OFFSET, dimension_keys, stacked

_ENTRIES_AT_ONCE = 5000  # of the ledger, when their words are counted
# A long entry's last page in an SQLite file holds more than this. If it is wiped, the entry still decodes.
_WIPED_PAGE = bytes(256)


def verify(store: Store, progress: Advance = unwatched) -> list[str]:
    """What is wrong, a line each. Holds the rows and the ledger in memory."""
    problems: list[str] = []
    try:
        problems += store.structural_faults()
        copy = with_restarts(store, lambda: _Copy(store, progress))
    except DamagedModel as error:
        return [*problems, str(error)]
    problems += [*copy.unreadable.values(), *_check_notes(store)]
    with suppress(DamagedModel):  # from a total, which has its line already
        if not is_layer_sound(store):
            problems.append("The layer cannot be read. 'stream-nb tune' makes it anew.")
    problems += _check_vectors(copy)
    return [*problems, *_check_rows(copy), *_check_records(copy), *_check_words(copy), *_check_queues(copy)]


class _Copy:
    """One version of the model, decoded. An entry that cannot be read is left out, and gets a line."""

    def __init__(self, store: Store, progress: Advance) -> None:
        self.tables: defaultdict[Table, dict[bytes, Any]] = defaultdict(dict)
        self.unreadable: dict[tuple[Table, bytes], str] = {}
        for table, entries in contents(store, tuple(_READERS)):
            if table == "state":
                self.meta: Meta = decode_meta(store.model, entries[b"meta"])
                continue
            for key, value in entries.items():
                self._take(table, key, value)
            progress(len(entries))
        for entry, _ in self.tables["ledger"].values():
            entry.after_merges(self.meta.merged)
        self.totals: Counter[bytes] = Counter(self.tables["counters"])
        # Until a merge has finished, a class's totals are spread over two ids.
        self.documents: Counter[int] = Counter()
        for name, amount in self.totals.items():
            kind, class_id, _ = counters.split_name(name)
            if kind == b"documents" and class_id is not None:
                self.documents[self.meta.folds.get(class_id, class_id)] += amount

    def label(self, class_id: int) -> str:
        return repr(self.meta.classes[class_id]) if class_id in self.meta.classes else f"number {class_id}"

    def _take(self, table: Table, key: bytes, value: bytes) -> None:
        self.tables[table].pop(key, None)
        self.unreadable.pop((table, key), None)
        if value:
            what, read = _READERS[table]
            try:
                self.tables[table][key] = read(key, value)
            except DamagedModel:
                self.unreadable[table, key] = f"The {what} {_shown(key)} cannot be read."


def _read_row(key: bytes, value: bytes) -> bytes:
    with decoding("a feature"):
        namespace(key)
        readable(key)
    decode_row(value)
    return value


def _read_total(name: bytes, value: bytes) -> int:
    counters.split_name(name)
    return whole_number(value)


def _read_position(key: bytes, value: bytes) -> None:
    with decoding("a position"):
        msgspec.json.decode(value)  # a plain offset is JSON too


# By table: what a message calls an entry, and a function that gives as much of it as the checks need.
_READERS: dict[Table, tuple[str, Callable[[bytes, bytes], object]]] = {
    "rows": ("row of", _read_row),
    "ledger": ("ledger entry of", lambda _, value: (ledger.decode_entry(value), ledger.learned_at(value))),
    "human": ("page of the human queue", lambda _, value: ledger.decode_page(value)),
    "auto": ("page of the auto queue", lambda _, value: ledger.decode_page(value)),
    "awaiting": ("awaiting message", lambda _, value: ledger.decode_awaiting(value, oldest=0)),
    "positions": ("position", _read_position),
    "counters": ("total", _read_total),
    "histograms": ("histogram", lambda key, value: (whole_number(key), decode_histogram(value))),
}


def _check_notes(store: Store) -> Iterator[str]:
    for notes in store.scan("notes", 10):
        for key, stored in notes.items():
            try:
                if (note := note_of(key)) and note.form is not bytes:
                    note.decode(stored)
            except DamagedModel:
                yield f"The note {_shown(key)} cannot be read."


def _check_rows(copy: _Copy) -> Iterator[str]:
    """The totals and histograms that the store derives from the rows."""
    documents = copy.documents | Counter({old: copy.documents[new] for old, new in copy.meta.folds.items()})
    derived, possible = RowTotals(), {}
    for key, value in copy.tables["rows"].items():
        row = decode_row(value)
        cells = zip(row[1::3], row[2::3], row[3::3], strict=True)
        if all(0 < having <= min(times, documents[class_id]) for class_id, times, having in cells):
            possible[key] = value
        else:
            yield f"The row of {_shown(key)} holds counts that no records can give."
    derived.count_rows(possible)
    yield from _compare_totals(copy.totals, derived.counters, counters.DERIVED, "the rows give")
    histograms = dict(copy.tables["histograms"].values())
    for class_id in sorted({*derived.histograms, *histograms}):
        if Counter(histograms.get(class_id, {})) != derived.histograms[class_id]:
            yield f"The histogram of class {copy.label(class_id)} does not match the rows."


def _check_records(copy: _Copy) -> Iterator[str]:
    """Each record that a class counts is in the ledger, or was evicted from it. Evictions have no class."""
    held: Counter[int] = Counter()
    relearned = Delta()
    for entry, _ in copy.tables["ledger"].values():
        if entry.bag is not None:
            for class_id in entry.class_id, *entry.label_ids:
                held[class_id] += entry.weight
            relearned.learn(entry)
    evicted, everyone = copy.totals[counters.EVICTED], [EVERY] * copy.meta.settings.multi_label
    for class_id in sorted({*held, *copy.documents}):
        counted = copy.documents[class_id]
        if class_id not in copy.meta.classes and class_id not in everyone:
            yield f"Records are counted under class number {class_id}, which the model does not have."
        elif counted < held[class_id] or (counted > held[class_id] and not evicted):
            yield (
                f"The total 'documents' of class {copy.label(class_id)} is {counted}, "
                f"but the ledger has {held[class_id]}."
            )
    stored, kept = (sum(one[at] for at in everyone or one) for one in (copy.documents, held))
    if evicted and stored != kept + evicted:
        yield (
            f"The 'documents' totals add up to {stored}, "
            f"but the ledger has {kept} and {evicted} were evicted."
        )
    if not evicted and not copy.meta.folding:
        kinds = b"sum", counters.SURPLUS
        yield from _compare_totals(copy.totals, Counter(relearned.counters()), kinds, "the ledger gives")


def _check_words(copy: _Copy) -> Iterator[str]:
    """Unlearning the whole ledger must empty the rows, unless evicted records are counted in them too."""
    rows, entries = dict(copy.tables["rows"]), list(copy.tables["ledger"].items())
    if copy.totals[counters.EVICTED]:
        for key, (entry, _) in entries:
            if entry.bag and entry.bag.keys.endswith(_WIPED_PAGE) and entry.bag.keys.split()[-1] not in rows:
                yield f"The ledger entry of {_shown(key)} has zeros in place of its last words."
        return
    field_pairs = copy.meta.settings.field_pairs
    step = bounds.PAIRED_RECORDS_PER_STEP if field_pairs else _ENTRIES_AT_ONCE
    for start in range(0, len(entries), step):
        delta = Delta()
        for _, (entry, version) in entries[start : start + step]:
            delta.unlearn(entry, version)
        try:
            with decoding("a ledger entry"):
                cells = delta.cells(field_pairs)
                old = [rows.get(key, ABSENT) for key in cells.keys]
                rows.update(zip(cells.keys, RowTotals().change(cells, old, copy.meta.folds, 0), strict=True))
        except DamagedModel:
            yield "The ledger holds features that cannot be read."
            return
    if left := sorted(key for key, value in rows.items() if value):
        yield f"{len(left):,} rows, such as that of {_shown(left[0])}, count more than the ledger gives."


def _check_queues(copy: _Copy) -> Iterator[str]:
    """Each ledger entry has a slot, through which it will expire."""
    erased = {key for key, (entry, _) in copy.tables["ledger"].items() if entry.is_erased}
    for queue in QUEUES:
        slots = Counter(
            (slot.key, slot.born) for page in copy.tables[queue].values() for slot in page.slots()
        )
        counted = copy.totals[counters.slots_of(queue)] - copy.totals[counters.expired_of(queue)]
        if slots.total() != counted:
            yield f"The {queue} queue has {slots.total()} slots, but 'slots' less 'expired' is {counted}."
        for key, (entry, _) in copy.tables["ledger"].items():
            if entry.auto == (queue == "auto") and not (slots.pop((key, entry.born), 0) or key in erased):
                yield f"The ledger entry of {_shown(key)} has no slot in the {queue} queue."
        slots = Counter(slot for slot in slots if slot[0] not in erased)
        # An id that has moved to the other queue leaves its old slot behind.
        if queue == "human" and len(slots) > copy.totals[counters.VACATED]:
            for key, _ in slots:
                if ("ledger", key) not in copy.unreadable:
                    yield f"The human queue has a slot for {_shown(key)} that matches no ledger entry."


def _compare_totals(
    stored: Counter[bytes], computed: Counter[bytes], prefixes: tuple[bytes, ...], source: str
) -> Iterator[str]:
    for name in sorted(name for name in {*stored, *computed} if name.startswith(prefixes)):
        if stored[name] != computed[name]:
            yield f"The total {_shown(name)} is {stored[name]}, but {source} {computed[name]}."


def _shown(key: bytes) -> str:
    """A key in quotes; in hexadecimal if it is not text, like that of a page or of a record without an id."""
    try:
        return repr(readable(key))
    except UnicodeDecodeError:
        return key.hex()


def _check_vectors(copy: _Copy) -> Iterator[str]:
    """The sums less the ledger's vectors must leave nothing, or what evicted records could have added."""
    meta, rows = copy.meta, copy.tables["rows"]
    dimensions = meta.embeddings.dimensions if meta.embeddings else 0
    keys = dimension_keys(dimensions)
    if strangers := {key for key in rows if key.startswith(VECTOR)} - set(keys):
        yield f"{len(strangers):,} rows belong to dimensions that the model's embeddings do not have."
    # By class id: occurrences above documents.
    left = defaultdict[int, Integers](lambda: np.zeros((2, dimensions), np.int64))
    for dimension, key in enumerate(keys):
        row = decode_row(rows[key]) if key in rows else [0]
        for class_id, *counts in zip(row[1::3], row[2::3], row[3::3], strict=True):
            left[meta.folds.get(class_id, class_id)][:, dimension] += counts
    held, misshapen = defaultdict[int, list[tuple[bytes, int]]](list), 0
    for entry, _ in copy.tables["ledger"].values():
        if entry.bag is None or entry.bag.vector is None:
            continue
        if len(entry.bag.vector) == dimensions:
            for class_id in entry.class_id, *entry.label_ids:
                held[class_id].append((entry.bag.vector, entry.weight))
        else:
            misshapen += 1
    if misshapen:
        yield f"{misshapen:,} ledger entries have a vector that does not have {dimensions} dimensions."
    for class_id, weighted in held.items():
        vectors, weights = zip(*weighted, strict=True)
        sums = np.einsum("i,ij->j", weights, stacked(vectors, dimensions))
        left[class_id][0] -= sums + OFFSET * sum(weights)
        left[class_id][1] -= sum(weights)
    for class_id, (occurrences, documents) in sorted(left.items()):
        gone = max(documents[0], 0) if copy.totals[counters.EVICTED] else 0
        if (documents != gone).any() or (np.abs(occurrences - OFFSET * gone) > SCALE * gone).any():
            yield f"The sum of the vectors of class {copy.label(class_id)} does not match the ledger."
