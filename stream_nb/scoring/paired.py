"""What `aode` looks up beside a batch's own features, and what it makes of that."""

from collections.abc import Iterator

import numpy as np

from stream_nb.maths.bayes.aode import Estimators
from stream_nb.maths.bayes.counts import Floats, Totals
from stream_nb.scoring.evidence import pair_counts
from stream_nb.text.field_pairs import FieldPairs
from stream_nb.text.keys import readable


class Paired:
    """`keys` are read together with the batch's own, after them. Of all those rows, it needs `places`."""

    def __init__(self, pairs: FieldPairs, own_keys: int) -> None:
        self._pairs, self._rows = pairs, pairs.rows()
        self.keys = self._rows.keys
        self.places: list[int] = [*pairs.columns.tolist(), *range(own_keys, own_keys + len(self.keys))]

    def take(self, totals: Totals, documents: Floats) -> None:
        """`documents` has a row for each of `places`."""
        self._counts = pair_counts(totals, self._pairs, self._rows, documents)

    def gain(self, alpha: float) -> Floats:
        """What is added to the scores of Naive Bayes, shape (records, classes)."""
        return Estimators(self._counts, alpha).gain

    def parts(self, alpha: float, coefficients: Floats) -> Iterator[list[tuple[str, float]]]:
        """Each record's pairs, with their shares of the gain as its `coefficients` combine the classes."""
        estimators, names = Estimators(self._counts, alpha), list(map(readable, self._pairs.value_keys))
        leads = np.einsum("rijc,rc->rij", estimators.shares(), coefficients)
        for values, is_pair, lead in zip(self._pairs.values, np.triu(estimators.is_pair), leads, strict=True):
            first, second = (values[side].tolist() for side in np.nonzero(is_pair))
            found = zip(first, second, lead[is_pair].tolist(), strict=True)
            yield [(f"{names[one]} & {names[other]}", weight) for one, other, weight in found]
