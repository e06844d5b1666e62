"""Bags and their rows, put together for the likelihoods."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from stream_nb.maths.bayes.aode import PairCounts
from stream_nb.maths.bayes.counts import Categories, Evidence, Floats, Totals
from stream_nb.text.bags import Bags
from stream_nb.text.field_pairs import FieldPairs, PairRows
from stream_nb.text.keys import field_columns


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


def pair_counts(totals: Totals, pairs: FieldPairs, rows: PairRows, documents: Floats) -> PairCounts:
    """`documents` has a row for each of `pairs.value_keys`, and then one for each of `rows.keys`."""
    nothing = np.zeros(len(totals.documents))
    # The place -1 finds the row of zeros at the end of each array.
    of_values, of_pairs = (
        np.vstack([part, nothing]) for part in np.split(documents, [len(pairs.value_keys)])
    )
    unknown = Categories(nothing, 0)
    fields = [*(totals.categorical.get(name, unknown) for name in pairs.namespaces), unknown]
    field_of = np.append(pairs.field_of, -1)[pairs.values]
    return PairCounts(
        value=of_values[pairs.values],
        field=np.array([field.records for field in fields])[field_of],
        both=of_pairs[rows.both],
        parent=of_pairs[rows.parent],
        sizes=np.array([field.values for field in fields], float)[field_of],
    )
