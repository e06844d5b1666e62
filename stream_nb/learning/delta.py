"""Bags to learn and to unlearn, summed into changes of rows and counters."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from stream_nb.maths.bayes.counts import Integers
from stream_nb.maths.bayes.gaussian import limbs
from stream_nb.model import counters
from stream_nb.store.protocol import Cells
from stream_nb.text.bags import Bag, Bags
from stream_nb.text.field_pairs import FieldPairs
from stream_nb.text.matrix import Matrix
from stream_nb.text.vectors import class_sums, dimension_keys


class Delta:
    """Each bag has a class id and a guard: 0 to learn it, and to unlearn it the version that learned it."""

    def __init__(self, bags: Bags | None = None, class_ids: Sequence[int] = ()) -> None:
        """Starts with `bags` to learn."""
        self._bags = bags or Bags([])
        self._class_ids, self._guards = list(class_ids), [0] * len(class_ids)
        self._weights: dict[int, int] = {}  # those above 1, by the bag's index

    def learn(self, class_id: int, bag: Bag, weight: int) -> None:
        self.unlearn(class_id, bag, 0, weight)

    def unlearn(self, class_id: int, bag: Bag, learned_at: int, weight: int) -> None:
        if weight > 1:
            self._weights[len(self._bags)] = weight
        self._bags.append(bag)
        self._class_ids.append(class_id)
        self._guards.append(learned_at)

    def counters(self) -> dict[bytes, int]:
        documents = Counter(self._class_ids)
        if any(self._guards):
            for class_id, guard in zip(self._class_ids, self._guards, strict=True):
                documents[class_id] -= 2 * bool(guard)
        surplus = {
            at: (1 - weight if self._guards[at] else weight - 1) for at, weight in self._weights.items()
        }
        for at, amount in surplus.items():
            documents[self._class_ids[at]] += amount
        changes = {counters.documents_of(class_id): count for class_id, count in documents.items()}
        changes[counters.CHANGES] = len(self._class_ids) + sum(map(abs, surplus.values()))
        changes[counters.SURPLUS] = sum(surplus.values())
        numbers: Counter[tuple[int | None, str, float]] = Counter()
        for at, values in self._bags.numeric.items():
            for field, value in values.items():
                numbers[self._class_ids[at], field, value] += -1 if self._guards[at] else 1
                if at in surplus:
                    numbers[self._class_ids[at], field, value] += surplus[at]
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
        return with_vectors(cells, self._bags.vectors, np.array(self._class_ids), times)

    def _key_cells(self, matrix: Matrix) -> Cells:
        if not matrix.keys:
            return Cells()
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

    def _groups(self) -> tuple[Integers, Integers, Integers]:
        """The bags in order of class id and guard, the group of each, and each group's class id and guard."""
        pairs = np.array([self._class_ids, self._guards], np.int64)
        order = np.lexsort(pairs[::-1])
        is_first = np.diff(pairs[:, order], prepend=-1).any(axis=0)
        return order, np.cumsum(is_first) - 1, pairs[:, order[is_first]]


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
