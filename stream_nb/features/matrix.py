"""A batch of bags as one sparse matrix over the batch's own keys."""

from collections.abc import Mapping
from itertools import accumulate, chain

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

_ARROW_FROM = 8_000  # bytes of keys; below this, setting Arrow up costs more than it saves

_Indices = NDArray[np.int32]


class Matrix:
    """Bag i has the keys `columns[offsets[i] : offsets[i + 1]]`, in the order of its text."""

    def __init__(
        self, keys: list[bytes], columns: _Indices, offsets: _Indices, counted: sparse.csr_array | None
    ) -> None:
        self.keys, self.columns, self.offsets = keys, columns, offsets
        self._counted = counted
        self._counts: sparse.csc_array | None = None

    @property
    def counts(self) -> sparse.csc_array:
        """Shape (bags, keys), in compressed columns with one entry per bag and key."""
        if self._counts is None:
            self._counts = self.counts_in_order(None)
        return self._counts

    def counts_in_order(self, order: NDArray[np.int64] | None) -> sparse.csc_array:
        """Like `counts`, with bag `order[i]` as row i."""
        shape = len(self.offsets) - 1, len(self.keys)
        rows = sparse.csr_array((np.ones(len(self.columns), np.int64), self.columns, self.offsets), shape)
        counts = (rows if order is None else rows[order]).tocsc()
        counts.has_sorted_indices = True  # converting sorts them, so SciPy need not check
        counts.sum_duplicates()
        if self._counted is not None:
            counts += (self._counted if order is None else self._counted[order]).tocsc()
        return counts


def vectorize(texts: list[bytes], counted: Mapping[int, Mapping[bytes, int]]) -> Matrix:
    """`texts` holds each bag's keys with spaces between, and `counted` further keys by the bag's index.

    >>> matrix = vectorize([b"a b a", b""], {1: {b"b": 5}})
    >>> matrix.keys, matrix.counts.toarray().tolist()
    ([b'a', b'b'], [[2, 1], [0, 5]])
    """
    index = index_with_arrow if sum(map(len, texts)) >= _ARROW_FROM else index_plainly
    keys, columns, offsets = index(texts)
    if not counted:
        return Matrix(keys, columns, offsets, None)
    known = {key: column for column, key in enumerate(keys)}
    entries = [
        (row, known.setdefault(key, len(known)), count)
        for row, counts in counted.items()
        for key, count in counts.items()
    ]
    rows, places, counts = np.array(entries, np.int64).T
    more = sparse.csr_array((counts, (rows, places)), (len(texts), len(known)))
    return Matrix(list(known), columns, offsets, more)


def index_plainly(texts: list[bytes]) -> tuple[list[bytes], _Indices, _Indices]:
    """The distinct keys, each occurrence's place among them, and where each text's occurrences start."""
    split = [text.split() for text in texts]
    known: dict[bytes, int] = {}
    columns = [known.setdefault(key, len(known)) for key in chain.from_iterable(split)]
    return list(known), np.array(columns, np.int32), np.array([0, *accumulate(map(len, split))], np.int32)


def index_with_arrow(texts: list[bytes]) -> tuple[list[bytes], _Indices, _Indices]:
    """The same as `index_plainly`, without a Python object per occurrence."""
    import pyarrow as pa

    joined = np.frombuffer(b" ".join([b"", *texts, b""]), np.uint8)
    is_key = joined != ord(" ")
    edges = np.flatnonzero(is_key[1:] != is_key[:-1])
    starts, ends = edges[::2], np.zeros(len(edges) // 2 + 1, np.int32)
    if not len(starts):
        return index_plainly(texts)
    np.cumsum(edges[1::2] - starts, out=ends[1:])
    # Arrow's constructors and NumPy conversions import pandas where it is installed; buffers do not.
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(joined[is_key])]
    encoded = pa.Array.from_buffers(pa.binary(), len(starts), buffers).dictionary_encode()
    columns = np.frombuffer(encoded.indices.buffers()[1], np.int32, len(encoded))
    text_ends = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)
    offsets = np.append(0, np.searchsorted(starts, text_ends)).astype(np.int32)
    return encoded.dictionary.to_pylist(), columns, offsets
