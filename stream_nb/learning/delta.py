"""Bags to learn and to unlearn, summed into changes of rows and counters."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, compress, count

import numpy as np

from stream_nb.learning.classes import Ids
from stream_nb.maths.bayes.counts import Integers
from stream_nb.maths.bayes.gaussian import limbs
from stream_nb.model import counters
from stream_nb.model.ledger import Entry
from stream_nb.store.protocol import Cells
from stream_nb.text.bags import Bags
from stream_nb.text.field_pairs import FieldPairs
from stream_nb.text.matrix import Matrix
from stream_nb.text.vectors import class_sums, dimension_keys


class Delta:
    """Each bag has a class id and a guard: 0 to learn it, and to unlearn it the version that learned it.

    Under --multi-label it also counts under the ids of its labels.
    """

    def __init__(self, bags: Bags | None = None, ids: Sequence[Ids] = ()) -> None:
        """Starts with `bags` to learn."""
        self._bags = bags or Bags([])
        self._class_ids, self._label_ids = [one[0] for one in ids], [one[1] for one in ids]
        self._guards = [0] * len(ids)
        self._weights: dict[int, int] = {}  # those above 1, by the bag's index

    def learn(self, entry: Entry) -> None:
        self.unlearn(entry, 0)

    def unlearn(self, entry: Entry, learned_at: int) -> None:
        """One without a bag changes nothing."""
        if entry.bag is None:
            return
        if entry.weight > 1:
            self._weights[len(self._bags)] = entry.weight
        self._bags.append(entry.bag)
        self._class_ids.append(entry.class_id)
        self._label_ids.append(entry.label_ids)
        self._guards.append(learned_at)

    def counters(self) -> dict[bytes, int]:
        documents = Counter(chain(self._class_ids, *self._label_ids))
        for at in compress(count(), self._guards):
            for class_id in self._ids(at):
                documents[class_id] -= 2
        surplus = {
            at: (1 - weight if self._guards[at] else weight - 1) for at, weight in self._weights.items()
        }
        for at, amount in surplus.items():
            for class_id in self._ids(at):
                documents[class_id] += amount
        changes = {counters.documents_of(class_id): amount for class_id, amount in documents.items()}
        changes[counters.CHANGES] = len(self._class_ids) + sum(map(abs, surplus.values()))
        changes[counters.SURPLUS] = sum(surplus.values())
        numbers: Counter[tuple[int | None, str, float]] = Counter()
        for at, values in self._bags.numeric.items():
            for field, value in values.items():
                for class_id in self._ids(at):
                    numbers[class_id, field, value] += (-1 if self._guards[at] else 1) + surplus.get(at, 0)
                if at in surplus:
                    numbers[None, field, value] += surplus[at]
        sums: Counter[tuple[int | None, str, int, int]] = Counter()
        for (owner, field, value), times in numbers.items():
            for power in (0, 1, 2):
                for place, limb in limbs(value, power):
                    sums[owner, field, power, place] += times * limb
        changes |= {counters.numeric_counter(*name): amount for name, amount in sums.items()}
        return {name: amount for name, amount in changes.items() if amount}

    def cells(self, field_pairs: bool) -> Cells:
        cells = self._key_cells(self._bags.matrix)
        derived = [FieldPairs(self._bags.matrix).rows().as_matrix()] if field_pairs else []
        derived += [self._bags.parts.as_matrix()] if self._bags.have_parts else []
        for more in map(self._key_cells, [*derived, self._bags.wholes]):
            if more.keys:
                cells = Cells(
                    [*cells.keys, *more.keys],
                    np.concatenate([cells.widths, more.widths]),
                    np.concatenate([cells.numbers, more.numbers]),
                )
        if not self._bags.vectors:
            return cells
        times = np.where(self._guards, -1, 1) * [self._weights.get(at, 1) for at in range(len(self._bags))]
        owners, class_ids = self._memberships()
        found = map(self._bags.vectors.get, owners.tolist())
        vectors = {at: vector for at, vector in enumerate(found) if vector}
        return with_vectors(cells, vectors, class_ids, times[owners])

    def _ids(self, at: int) -> tuple[int, ...]:
        return self._class_ids[at], *self._label_ids[at]

    def _memberships(self) -> tuple[Integers, Integers]:
        """A bag's index and a class id, for each time that a bag counts."""
        each = np.arange(len(self._class_ids))
        class_ids = np.fromiter(chain(self._class_ids, *self._label_ids), np.int64)
        if len(class_ids) == len(each):
            return each, class_ids
        return np.append(each, each.repeat(list(map(len, self._label_ids)))), class_ids

    def _key_cells(self, matrix: Matrix) -> Cells:
        if not matrix.keys:
            return Cells()
        return self._cells_of_one(matrix) if len(self._bags) == 1 else self._cells_of_many(matrix)

    def _cells_of_many(self, matrix: Matrix) -> Cells:
        order, group_of, (class_ids, guards) = self._groups()
        counts = matrix.counts_in_order(order)
        # Within a column the bags are in order of group, so each cell is one run of entries.
        group = group_of[counts.indices]
        is_start = np.empty(len(group), bool)
        np.not_equal(group[1:], group[:-1], out=is_start[1:])
        is_start[counts.indptr[:-1]] = True
        starts = np.flatnonzero(is_start)
        group = group[starts]
        signs = np.where(guards, -1, 1)[group]
        if self._weights:
            weights = np.array([self._weights.get(at, 1) for at in order.tolist()])[counts.indices]
            occurrences, documents = (
                np.add.reduceat(each, starts) for each in (counts.data * weights, weights)
            )
        else:
            occurrences, documents = np.add.reduceat(counts.data, starts), np.diff(starts, append=counts.nnz)
        numbers = np.stack([class_ids[group], signs * occurrences, signs * documents, guards[group]], axis=1)
        return Cells(matrix.keys, np.diff(np.searchsorted(starts, counts.indptr)), numbers)

    def _cells_of_one(self, matrix: Matrix) -> Cells:
        """`_cells_of_many` without the cost of making a sparse matrix."""
        (guard,), class_ids = self._guards, sorted(self._ids(0))
        times = self._weights.get(0, 1) * (-1 if guard else 1)
        numbers = np.empty((len(matrix.keys), len(class_ids), 4), np.int64)
        numbers[:] = [(class_id, times, times, guard) for class_id in class_ids]
        numbers[:, :, 1] *= matrix.totals[:, None]
        return Cells(matrix.keys, np.full(len(numbers), len(class_ids)), numbers.reshape(-1, 4))

    def _groups(self) -> tuple[Integers, Integers, Integers]:
        """The bags in order of class id and guard, the group of each, and each group's class id and guard."""
        owners, class_ids = self._memberships()
        pairs = np.stack([class_ids, np.array(self._guards, np.int64)[owners]])
        order = np.lexsort(pairs[::-1])
        is_first = np.diff(pairs[:, order], prepend=-1).any(axis=0)
        return owners[order], np.cumsum(is_first) - 1, pairs[:, order[is_first]]


def with_vectors(cells: Cells, vectors: Mapping[int, bytes], class_ids: Integers, times: Integers) -> Cells:
    """`class_ids` and `times` have a number for each bag, and `vectors` is by the bag's index.

    These rows are never pruned, so unlearning needs no guard. That leaves one change for each dimension and
    class, however many versions learned the records.
    """
    places = list(vectors)
    distinct, occurrences, documents = class_sums(vectors.values(), class_ids[places], times[places])
    numbers = np.stack(np.broadcast_arrays(distinct, occurrences, documents, 0), axis=2)
    is_change = (occurrences != 0) | (documents != 0)
    widths = is_change.sum(axis=1)
    keys = [key for key, width in zip(dimension_keys(len(widths)), widths, strict=True) if width]
    return Cells(
        [*cells.keys, *keys],
        np.concatenate([cells.widths, widths[widths > 0]]),
        np.concatenate([cells.numbers, numbers[is_change]]),
    )
