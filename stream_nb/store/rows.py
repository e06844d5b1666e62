"""Rows, and the totals that follow from changing them. lua/rows.lua does the same inside Redis."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from stream_nb.features.keys import TEXT, field_columns
from stream_nb.store.damage import decoder
from stream_nb.store.protocol import ABSENT, Cells, Entries
from stream_nb.store.row_format import Counts, Integers, decode_rows, encode_rows

decode_histogram = decoder(dict[int, int], "a histogram")


def counter(kind: bytes, class_id: int | None = None, name: bytes = b"") -> bytes:
    """
    >>> counter(b"documents", 3), counter(b"slots", name=b"human")
    (b'documents:3:', b'slots::human')
    """
    return b"%b:%b:%b" % (kind, b"" if class_id is None else b"%d" % class_id, name)


class RowTotals:
    """Changes to the counters and histograms that are derived from rows."""

    def __init__(self) -> None:
        self.counters: Counter[bytes] = Counter()
        self.histograms: defaultdict[int, Counter[int]] = defaultdict(Counter)

    def count_rows(self, rows: Entries, sign: int = 1) -> None:
        """Count whole rows in, or with a sign of -1 out."""
        if rows:
            self._count(list(rows), decode_rows(list(rows.values()))[1], sign)

    def change(self, cells: Cells, old: Sequence[bytes], folds: Mapping[int, int], version: int) -> Entries:
        """The new values of the rows in `cells`."""
        if not cells.keys:
            return {}
        created, before = decode_rows(old)
        created[[not value for value in old]] = version
        moved = before.class_ids.copy()
        for source, target in folds.items():
            moved[before.class_ids == source] = target
        rows = np.repeat(np.arange(len(old)), cells.widths)
        *changes, guards = cells.numbers.T
        applied = np.stack([rows, *changes])[:, (guards == 0) | (created[rows] <= guards)]
        rows, class_ids, *amounts = np.hstack([np.stack(before._replace(class_ids=moved)), applied])
        summed = _sums(rows, class_ids, *amounts)
        after = Counts(*summed[:, summed[3] > 0])
        self._count(cells.keys, before, -1)
        self._count(cells.keys, after, 1)
        return dict(zip(cells.keys, encode_rows(created, after), strict=True))

    def _count(self, keys: Sequence[bytes], counts: Counts, sign: int) -> None:
        spaces, places = [TEXT], np.zeros(len(keys), np.int64)
        for space, columns in field_columns(keys).items():
            places[columns] = len(spaces)
            spaces.append(space)
        for place, rows in enumerate(np.bincount(places[np.unique(counts.rows)]).tolist()):
            self.counters[counter(b"rows", None, spaces[place])] += sign * rows
        places, class_ids, each = places[counts.rows], counts.class_ids, np.ones_like(counts.rows)
        for place, class_id, *sums in _sums(places, class_ids, *counts[2:], each).T.tolist():
            for kind, amount in zip((b"occurrences", b"presences", b"distinct"), sums, strict=True):
                self.counters[counter(kind, class_id, spaces[place])] += sign * amount
        for class_id, documents, words in _sums(class_ids, counts.documents, each * (places == 0)).T.tolist():
            if words:
                self.histograms[class_id][documents] += sign * words


def _sums(first: Integers, second: Integers, *amounts: Integers) -> Integers:
    """Each distinct pair of `first` and `second`, in order, above the sums of its `amounts`."""
    order = np.argsort(first * (second.max(initial=0) + 1) + second, kind="stable")
    pairs = np.stack([first, second])[:, order]
    starts = np.flatnonzero(np.diff(pairs, prepend=-1).any(axis=0))
    return np.vstack([pairs[:, starts], np.add.reduceat(np.stack(amounts)[:, order], starts, axis=1)])


def changed_histogram(stored: bytes, changes: Mapping[int, int]) -> bytes:
    """A histogram maps a number of documents to how many words have it. The entry for 0 is always 0."""
    histogram = Counter(decode_histogram(stored) if stored else {})
    histogram.update(changes)
    kept = {documents: words for documents, words in histogram.items() if documents and words > 0}
    return msgspec.msgpack.encode({0: 0, **kept}) if kept else ABSENT
