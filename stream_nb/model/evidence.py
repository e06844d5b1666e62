"""Bags and their rows, put together for the likelihoods."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from stream_nb.bayes.counts import Evidence, Floats, Totals
from stream_nb.features.bags import Bags
from stream_nb.features.keys import field_columns


def evidence_of(
    keys: Sequence[bytes], counts: sparse.csc_array, occurrences: Floats, documents: Floats
) -> Evidence:
    known = np.einsum("ij->i", documents) > 0  # many times faster than `any` over a short last axis
    return Evidence(counts, occurrences, documents, field_columns(keys), known)


def numbers_of(totals: Totals, bags: Bags) -> dict[str, Floats]:
    """The values of each numeric field that the model has, shape (bags,), with NaN where one is missing."""
    names = set().union(*bags.numeric.values())
    columns = {name: np.full(len(bags), np.nan) for name in names and names & totals.numeric.keys()}
    for name, column in columns.items():
        column[list(bags.numeric)] = [numbers.get(name, np.nan) for numbers in bags.numeric.values()]
    return columns
