"""Rows, and the totals that follow from changing them. lua/rows.lua does the same inside Redis."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import msgspec
import numpy as np

from stream_nb.store.damage import decoder
from stream_nb.store.protocol import ABSENT, Cells, Commit, Entries
from stream_nb.store.row_format import Counts, Integers, decode_rows, encode_rows
from stream_nb.text.keys import TEXT, field_columns

decode_histogram = decoder(dict[int, int], "a histogram")

_STEP_BYTES = 2**20  # of stored rows that are merged at a time; their arrays take up to 50 times as much
_MOST_MOVES = 32  # arrays of histogram changes that pile up before they are summed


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
        self._moves: list[Integers] = []  # each has class ids, document counts, and changes in words

    @property
    def histograms(self) -> defaultdict[int, Counter[int]]:
        moves = {class_id: Counter(dict(zip(*move, strict=True))) for class_id, *move in self.moves()}
        return defaultdict(Counter, moves)

    def moves(self) -> list[tuple[int, list[int], list[int]]]:
        """Per class: document counts in ascending order, and the change in how many words have each."""
        if not self._moves:
            return []
        summed = _sums(*np.hstack(self._moves))
        class_ids, documents, words = summed[:, (summed[1] > 0) & (summed[2] != 0)]
        edges = [*np.flatnonzero(np.diff(class_ids, prepend=-1)).tolist(), len(class_ids)]
        return [(int(class_ids[a]), documents[a:b].tolist(), words[a:b].tolist()) for a, b in pairwise(edges)]

    def count_rows(self, rows: Entries, sign: int = 1) -> None:
        """Count whole rows in, or with a sign of -1 out."""
        keys, values = list(rows), list(rows.values())
        for start, stop in _steps(values):
            counts = decode_rows(values[start:stop])[1]
            was, now = (0 * counts.documents, counts.documents)[::sign]
            added = sign * np.fromiter(map(bool, values[start:stop]), np.int64)
            self._count(
                keys[start:stop], added, counts._replace(occurrences=sign * counts.occurrences), was, now
            )

    def apply(self, commit: Commit, old: Sequence[bytes], version: int) -> tuple[list[bytes], list[bytes]]:
        """The rows that a commit writes, and their values. `old` has those of its cells, then of `erase`."""
        count = len(commit.cells.keys)
        found = zip(commit.erase.items(), old[count:], strict=True)
        erased = {key: value for (key, assumed), value in found if value and value == assumed}
        self.count_rows(erased, -1)
        rows = self.change(commit.cells, old[:count], commit.folds, version)
        return [*commit.cells.keys, *erased], rows + [ABSENT] * len(erased)

    def change(
        self, cells: Cells, old: Sequence[bytes], folds: Mapping[int, int], version: int
    ) -> list[bytes]:
        """The new values of the rows in `cells`."""
        rows, firsts = [], np.concatenate([[0], np.cumsum(cells.widths)])
        for start, stop in _steps(old):
            some = Cells(
                cells.keys[start:stop], cells.widths[start:stop], cells.numbers[firsts[start] : firsts[stop]]
            )
            rows += self._change(some, old[start:stop], folds, version)
        return rows

    def _change(
        self, cells: Cells, old: Sequence[bytes], folds: Mapping[int, int], version: int
    ) -> list[bytes]:
        created, before = decode_rows(old)
        existed = np.bincount(before.rows, minlength=len(old)) > 0
        created[~existed] = version
        changes = _changes(cells, created, before, folds)
        # Both are in order of row and class, so one number for the two finds each change's entry.
        classes = max(before.class_ids.max(initial=0), changes.class_ids.max(initial=0)) + 1
        codes, wanted = (counts.rows * classes + counts.class_ids for counts in (before, changes))
        at = np.searchsorted(codes, wanted)
        is_new = np.append(codes, -1)[at] != wanted
        # An entry moves up by the number of new ones before it. Those start at zero.
        places, is_old = at + np.cumsum(is_new) - is_new, np.ones(len(codes) + is_new.sum(), bool)
        is_old[places[is_new]] = False
        after, old_places = Counts(*np.zeros((4, len(is_old)), np.int64)), np.flatnonzero(is_old)
        for column, values in zip(after, before, strict=True):
            column[old_places] = values
        occurred, was = after.occurrences[places], after.documents[places]
        now = np.maximum(was + changes.documents, 0)
        occurs = (occurred + changes.occurrences) * (now > 0)
        for column, values in zip(after, (changes.rows, changes.class_ids, occurs, now), strict=True):
            column[places] = values
        if not now.all():
            after = Counts(*(column[after.documents > 0] for column in after))
        added = (np.bincount(after.rows, minlength=len(old)) > 0).astype(np.int64) - existed
        self._count(cells.keys, added, changes._replace(occurrences=occurs - occurred), was, now)
        return encode_rows(created, after)

    def _count(
        self, keys: Sequence[bytes], added: Integers, cells: Counts, was: Integers, now: Integers
    ) -> None:
        """`added` is 1 for a row that came and -1 for one that went. Each cell has its change in occurrences,
        and had `was` documents where it has `now`."""
        spaces, places = [TEXT], np.zeros(len(keys), np.int64)
        for space, columns in field_columns(keys).items():
            places[columns] = len(spaces)
            spaces.append(space)
        for space, rows in zip(spaces, np.bincount(places, added, len(spaces)).tolist(), strict=True):
            self.counters[counter(b"rows", None, space)] += int(rows)
        places, class_ids = places[cells.rows], cells.class_ids
        amounts = cells.occurrences, now - was, np.sign(now) - np.sign(was)
        for place, class_id, *sums in _sums(places, class_ids, *amounts).T.tolist():
            for kind, amount in zip((b"occurrences", b"presences", b"distinct"), sums, strict=True):
                self.counters[counter(kind, class_id, spaces[place])] += amount
        is_word = (places == 0).astype(np.int64)
        self._moves += [_sums(class_ids, was, -is_word), _sums(class_ids, now, is_word)]
        if len(self._moves) > _MOST_MOVES:
            self._moves = [_sums(*np.hstack(self._moves))]


def _steps(values: Sequence[bytes]) -> Iterable[tuple[int, int]]:
    """Where to cut rows so that the arrays for each part stay small, however wide the rows are."""
    if sum(map(len, values)) <= _STEP_BYTES:
        return [(0, len(values))] if values else []
    parts = np.cumsum(np.fromiter(map(len, values), np.int64)) // _STEP_BYTES
    return pairwise([*np.flatnonzero(np.diff(parts, prepend=-1)).tolist(), len(values)])


def _changes(cells: Cells, created: Integers, before: Counts, folds: Mapping[int, int]) -> Counts:
    """One change per row and class, in that order: the cells that their guards let through, and the folds."""
    *numbers, guards = np.ascontiguousarray(cells.numbers.T)
    changes = Counts(np.repeat(np.arange(len(created)), cells.widths), *numbers)
    is_repeat = (np.diff(changes.rows) == 0) & (np.diff(changes.class_ids) <= 0)
    if not (folds or guards.any() or is_repeat.any()):
        return changes
    parts = [np.stack(changes)[:, (guards == 0) | (created[changes.rows] <= guards)]]
    if folds:
        is_moved = np.isin(before.class_ids, list(folds))
        moved = np.stack([column[is_moved] for column in before])
        parts.append(np.vstack([moved[:2], -moved[2:]]))
        moved[1] = [folds[source] for source in moved[1].tolist()]
        parts.append(moved)
    return Counts(*_sums(*np.hstack(parts)))


def _sums(first: Integers, second: Integers, *amounts: Integers) -> Integers:
    """Each distinct pair of `first` and `second`, in order, above the sums of its `amounts`."""
    span = int(second.max(initial=0)) + 1
    if (size := (int(first.max(initial=0)) + 1) * span) <= 4 * len(first):  # few enough to need no sorting
        codes = first * span + second
        sums, found = np.zeros((len(amounts), size), np.int64), np.flatnonzero(np.bincount(codes))
        for total, amount in zip(sums, amounts, strict=True):
            np.add.at(total, codes, amount)
        return np.vstack([*np.divmod(found, span), sums[:, found]])
    order = np.argsort(first * span + second)
    first, second = first[order], second[order]
    starts = np.flatnonzero(np.diff(first, prepend=-1) | np.diff(second, prepend=-1))
    return np.vstack([first[starts], second[starts], *(np.add.reduceat(a[order], starts) for a in amounts)])


def changed_histogram(stored: bytes, changes: Mapping[int, int]) -> bytes:
    """A histogram maps a number of documents to how many words have it. The entry for 0 is always 0."""
    histogram = decode_histogram(stored) if stored else {0: 0}
    for documents, words in changes.items():
        if documents and (words := words + histogram.get(documents, 0)) > 0:
            histogram[documents] = words
        elif documents:
            histogram.pop(documents, None)
    return msgspec.msgpack.encode(histogram) if any(histogram) else ABSENT
