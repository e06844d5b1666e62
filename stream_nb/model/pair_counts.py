"""Bags' pairs of values and their rows, put together for `aode`."""

import numpy as np

from stream_nb.bayes.aode import PairCounts
from stream_nb.bayes.counts import Categories, Floats, Totals
from stream_nb.features.field_pairs import FieldPairs, PairRows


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
