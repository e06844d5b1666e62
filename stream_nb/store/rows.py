"""Rows, and the totals that follow from changing them. The twin of lua/rows.lua."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain

import msgspec

from stream_nb.features.keys import TEXT, namespace
from stream_nb.store.protocol import ABSENT, Cells, Entries

_encode = msgspec.msgpack.encode
decode_row = msgspec.msgpack.Decoder(list[int]).decode
decode_histogram = msgspec.msgpack.Decoder(dict[int, int]).decode

_Row = dict[int, tuple[int, int]]  # occurrences and documents by class id


def counter(kind: bytes, class_id: int | None = None, name: bytes = b"") -> bytes:
    """
    >>> counter(b"documents", 3), counter(b"slots", name=b"human")
    (b'documents:3:', b'slots::human')
    """
    return b"%b:%b:%b" % (kind, b"" if class_id is None else b"%d" % class_id, name)


class RowTotals:
    """Changes to the counters and histograms that are derived from rows."""

    def __init__(self) -> None:
        self._rows: Counter[bytes] = Counter()
        self._sums: defaultdict[tuple[bytes, int], list[int]] = defaultdict(lambda: [0, 0, 0])
        self.histograms: defaultdict[int, defaultdict[int, int]] = defaultdict(lambda: defaultdict(int))

    def counters(self) -> dict[bytes, int]:
        counters = {counter(b"rows", None, space): count for space, count in self._rows.items()}
        for (space, class_id), sums in self._sums.items():
            for kind, amount in zip((b"occurrences", b"presences", b"distinct"), sums, strict=True):
                counters[counter(kind, class_id, space)] = amount
        return counters

    def count_row(self, key: bytes, value: bytes, sign: int = 1) -> None:
        """Count a whole row in, or with a sign of -1 out."""
        space, (_, row) = namespace(key), _parse(value)
        self._rows[space] += sign
        for class_id, (occurrences, documents) in list(row.items()):
            self._add(row if sign < 0 else {}, space, class_id, sign * occurrences, sign * documents)

    def change(self, cells: Cells, old: Sequence[bytes], folds: Mapping[int, int], version: int) -> Entries:
        """The new values of the rows in `cells`."""
        new, numbers, at = {}, cells.numbers, 0
        for key, width, value in zip(cells.keys, cells.widths, old, strict=True):
            space = namespace(key)
            created, row = _parse(value) if value else (version, {})
            for source in folds.keys() & row if folds else ():
                occurrences, documents = row[source]
                self._add(row, space, source, -occurrences, -documents)
                self._add(row, space, folds[source], occurrences, documents)
            for _ in range(width):
                class_id, occurrences, documents, guard = numbers[at : at + 4]
                if not guard or created <= guard:
                    self._add(row, space, class_id, occurrences, documents)
                at += 4
            if bool(row) != bool(value):
                self._rows[space] += 1 if row else -1
            flat = chain.from_iterable((class_id, *row[class_id]) for class_id in sorted(row))
            new[key] = _encode([created, *flat]) if row else ABSENT
        return new

    def _add(self, row: _Row, space: bytes, class_id: int, occurrences: int, documents: int) -> None:
        old_occurrences, before = row.pop(class_id, (0, 0))
        after = before + documents
        if after > 0:
            row[class_id] = (old_occurrences + occurrences, after)
        else:
            occurrences, after = -old_occurrences, 0
        sums = self._sums[space, class_id]
        sums[0] += occurrences
        sums[1] += after - before
        sums[2] += (after > 0) - (before > 0)
        if space == TEXT:
            histogram = self.histograms[class_id]
            histogram[before] -= 1
            histogram[after] += 1


def changed_histogram(stored: bytes, changes: Mapping[int, int]) -> bytes:
    """A histogram maps a number of documents to how many words have it. The entry for 0 is always 0."""
    histogram = Counter(decode_histogram(stored) if stored else {})
    histogram.update(changes)
    kept = {documents: words for documents, words in histogram.items() if documents and words > 0}
    return _encode({0: 0, **kept}) if kept else ABSENT


def _parse(value: bytes) -> tuple[int, _Row]:
    numbers = decode_row(value)
    return numbers[0], {numbers[at]: (numbers[at + 1], numbers[at + 2]) for at in range(1, len(numbers), 3)}
