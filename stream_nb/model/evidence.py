"""Bags and their rows, put together for the likelihoods."""

from collections.abc import Sequence

import numpy as np

from stream_nb.bayes.counts import Evidence, Floats
from stream_nb.features.featurizer import Bag
from stream_nb.features.keys import field_columns
from stream_nb.features.matrix import Matrix
from stream_nb.model.state import Model


def evidence_of(
    model: Model, bags: Sequence[Bag], matrix: Matrix, occurrences: Floats, documents: Floats
) -> Evidence:
    names = {name for bag in bags if bag.numeric for name in bag.numeric} & model.totals.numeric.keys()
    numeric = {name: np.array([(bag.numeric or {}).get(name, np.nan) for bag in bags]) for name in names}
    return Evidence(matrix.counts, occurrences, documents, field_columns(matrix.keys), numeric)
