"""The changes that a batch's sentence vectors make to the rows of their dimensions."""

from collections.abc import Mapping

import numpy as np

from stream_nb.bayes.counts import Integers
from stream_nb.features.vectors import class_sums, dimension_keys
from stream_nb.store.protocol import Cells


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
