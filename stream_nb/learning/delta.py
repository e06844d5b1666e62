"""Bags to learn and to unlearn, summed into changes of rows and counters."""

from collections import Counter

import numpy as np

from stream_nb.bayes.gaussian import limbs
from stream_nb.features.featurizer import Bag
from stream_nb.features.matrix import vectorize
from stream_nb.model import counters
from stream_nb.store.protocol import Cells


class Delta:
    def __init__(self) -> None:
        # By class id and guard. The guard is 0 to learn, and to unlearn the version that learned the bag.
        self._groups: dict[tuple[int, int], list[Bag]] = {}

    def learn(self, class_id: int, bag: Bag) -> None:
        self._groups.setdefault((class_id, 0), []).append(bag)

    def unlearn(self, class_id: int, bag: Bag, learned_at: int) -> None:
        self._groups.setdefault((class_id, learned_at), []).append(bag)

    def counters(self) -> dict[bytes, int]:
        changes: Counter[bytes] = Counter()
        sums: Counter[tuple[int, str, int, int]] = Counter()
        for (class_id, guard), bags in self._groups.items():
            sign = -1 if guard else 1
            changes[counters.documents_of(class_id)] += sign * len(bags)
            changes[counters.CHANGES] += len(bags)
            numbers = Counter(pair for bag in bags if bag.numeric for pair in bag.numeric.items())
            for (field, value), times in numbers.items():
                for power in (0, 1, 2):
                    for place, limb in limbs(value, power):
                        sums[class_id, field, power, place] += sign * times * limb
        changes.update({counters.numeric_counter(*name): amount for name, amount in sums.items()})
        return {name: amount for name, amount in changes.items() if amount}

    def cells(self) -> Cells:
        groups = sorted(self._groups)
        keys, counts = vectorize([bag for group in groups for bag in self._groups[group]])
        if not keys:
            return Cells()
        # Within a column the bags are in order of group, so each cell is one run of entries.
        group = np.repeat(np.arange(len(groups)), [len(self._groups[g]) for g in groups])[counts.indices]
        is_start = np.diff(group, prepend=-1) != 0
        is_start[counts.indptr[:-1]] = True
        starts = np.flatnonzero(is_start)
        class_ids, guards = np.array(groups)[group[starts]].T
        signs = np.where(guards, -1, 1)
        occurrences, documents = np.add.reduceat(counts.data, starts), np.diff(starts, append=counts.nnz)
        numbers = np.stack([class_ids, signs * occurrences, signs * documents, guards], axis=1)
        return Cells(keys, np.diff(np.searchsorted(starts, counts.indptr)), numbers)
