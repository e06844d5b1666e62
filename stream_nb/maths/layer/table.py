"""Sparse rows, one for each of a sorted list of hashes."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from stream_nb.core import bounds
from stream_nb.maths.bayes.counts import Floats
from stream_nb.maths.layer.hashes import Hashes, find

_DENSE_UP_TO = 16  # classes; with so few, a dense product is the faster


class Table(NamedTuple):
    hashes: Hashes
    rows: sparse.csr_array

    @staticmethod
    def of(hashes: Hashes, rows: sparse.csr_array) -> "Table":
        """Without the empty rows."""
        filled = np.flatnonzero(np.diff(rows.indptr))
        order = filled[np.argsort(hashes[filled], kind="stable")]
        return Table(hashes[order], rows[order])

    def sparse_rows(self, hashes: Hashes) -> sparse.csr_array:
        """A row for each hash. That of an unknown one is empty."""
        is_there, places = find(self.hashes, hashes)
        found, sizes = self.rows[places], np.zeros(len(hashes) + 1, np.int32)
        sizes[1:][is_there] = np.diff(found.indptr)
        parts = found.data.astype(float), found.indices, np.cumsum(sizes, dtype=np.int32)
        return sparse.csr_array(parts, (len(hashes), self.rows.shape[1]))

    def product(self, values: sparse.csc_array, hashes: Hashes) -> Floats:
        """`values`, of shape (records, hashes), times those hashes' rows."""
        rows = self.sparse_rows(hashes)
        if len(hashes) <= bounds.rows_per_step(rows.shape[1]) and rows.shape[1] <= _DENSE_UP_TO:
            return np.asarray(values @ rows.toarray())
        return np.asarray((values.tocsr() @ rows).toarray())

    def weighted_sum(self, values: Floats, hashes: Hashes) -> Floats:
        """`product` for one record, without the cost of making matrices."""
        is_there, places = find(self.hashes, hashes)
        starts, ends = self.rows.indptr[places], self.rows.indptr[places + 1]
        sizes = ends - starts
        cells = np.arange(sizes.sum()) + (ends - sizes.cumsum()).repeat(sizes)
        amounts = self.rows.data[cells] * values[is_there].repeat(sizes)
        return np.asarray(np.bincount(self.rows.indices[cells], amounts, self.rows.shape[1]), float)
