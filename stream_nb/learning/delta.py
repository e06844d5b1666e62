"""Bags to learn and to unlearn, summed into changes of rows and counters."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from stream_nb.bayes.counts import Integers
from stream_nb.bayes.gaussian import limbs
from stream_nb.features.bags import Bag, Bags
from stream_nb.learning.vector_cells import with_vectors
from stream_nb.model import counters
from stream_nb.store.protocol import Cells


class Delta:
    """Each bag has a class id and a guard: 0 to learn it, and to unlearn it the version that learned it."""

    def __init__(self, bags: Bags | None = None, class_ids: Sequence[int] = ()) -> None:
        """Starts with `bags` to learn."""
        self._bags = bags or Bags([])
        self._class_ids, self._guards = list(class_ids), [0] * len(class_ids)

    def learn(self, class_id: int, bag: Bag) -> None:
        self.unlearn(class_id, bag, 0)

    def unlearn(self, class_id: int, bag: Bag, learned_at: int) -> None:
        self._bags.append(bag)
        self._class_ids.append(class_id)
        self._guards.append(learned_at)

    def counters(self) -> dict[bytes, int]:
        documents = Counter(self._class_ids)
        if any(self._guards):
            for class_id, guard in zip(self._class_ids, self._guards, strict=True):
                documents[class_id] -= 2 * bool(guard)
        changes = {counters.documents_of(class_id): count for class_id, count in documents.items()}
        changes[counters.CHANGES] = len(self._class_ids)
        numbers: Counter[tuple[int, str, float]] = Counter()
        for at, values in self._bags.numeric.items():
            for field, value in values.items():
                numbers[self._class_ids[at], field, value] += -1 if self._guards[at] else 1
        sums: Counter[tuple[int, str, int, int]] = Counter()
        for (class_id, field, value), times in numbers.items():
            for power in (0, 1, 2):
                for place, limb in limbs(value, power):
                    sums[class_id, field, power, place] += times * limb
        changes |= {counters.numeric_counter(*name): amount for name, amount in sums.items()}
        return {name: amount for name, amount in changes.items() if amount}

    def cells(self) -> Cells:
        cells = self._key_cells()
        if not self._bags.vectors:
            return cells
        times = np.where(self._guards, -1, 1)
        return with_vectors(cells, self._bags.vectors, np.array(self._class_ids), times)

    def _key_cells(self) -> Cells:
        matrix = self._bags.matrix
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
        occurrences, documents = np.add.reduceat(counts.data, starts), np.diff(starts, append=counts.nnz)
        numbers = np.stack([class_ids[group], signs * occurrences, signs * documents, guards[group]], axis=1)
        return Cells(matrix.keys, np.diff(np.searchsorted(starts, counts.indptr)), numbers)

    def _groups(self) -> tuple[Integers, Integers, Integers]:
        """The bags in order of class id and guard, the group of each, and each group's class id and guard."""
        pairs = np.array([self._class_ids, self._guards], np.int64)
        order = np.lexsort(pairs[::-1])
        is_first = np.diff(pairs[:, order], prepend=-1).any(axis=0)
        return order, np.cumsum(is_first) - 1, pairs[:, order[is_first]]
