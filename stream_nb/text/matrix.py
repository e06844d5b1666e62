"""A batch of bags as one sparse matrix over the batch's own keys."""

from collections.abc import Mapping
from copy import copy
from itertools import accumulate, chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

_ARROW_FROM = 8_000  # bytes of keys; below this, setting Arrow up costs more than it saves

_SPACES = np.frombuffer(b" " * 8, "<u8")[0]
_MASKS = np.array([256**length - 1 for length in range(9)] + [0], "<u8")  # by length; 0 for a long key

_Indices = NDArray[np.int32]


class Matrix:
    """Bag i has the keys `columns[offsets[i] : offsets[i + 1]]`, in the order of its text.

    Once its parts are weighed, `weights` says how much each of those counts.
    """

    def __init__(
        self, keys: list[bytes], columns: _Indices, offsets: _Indices, counted: sparse.csr_array | None
    ) -> None:
        self.keys, self.columns, self.offsets = keys, columns, offsets
        self.weights: NDArray[np.float64] | None = None
        self._counted = counted
        self._counts: sparse.csc_array | None = None
        self._amounts: sparse.csc_array | None = None

    def weighed(self, weights: NDArray[np.float64]) -> "Matrix":
        weighed = copy(self)
        weighed.weights, weighed._amounts = weights, None
        return weighed

    @property
    def amounts(self) -> sparse.csc_array:
        """`counts` under the weights, with the same entries."""
        if self.weights is None:
            return self.counts
        if self._amounts is None:
            self._amounts = self._summed(self.weights, None)
        return self._amounts

    @property
    def counts(self) -> sparse.csc_array:
        """Shape (bags, keys), in compressed columns with one entry per bag and key."""
        if self._counts is None:
            self._counts = self.counts_in_order(None)
        return self._counts

    @property
    def totals(self) -> NDArray[np.int64]:
        """Each key's count in all bags together."""
        totals = np.bincount(self.columns, minlength=len(self.keys))
        return totals if self._counted is None else totals + self._counted.sum(axis=0)

    def counts_in_order(self, order: NDArray[np.int64] | None) -> sparse.csc_array:
        """Like `counts`, with bag `order[i]` as row i."""
        return self._summed(np.ones(len(self.columns), np.int64), order)

    def _summed(self, each: NDArray[Any], order: NDArray[np.int64] | None) -> sparse.csc_array:
        rows = sparse.csr_array((each, self.columns, self.offsets), (len(self.offsets) - 1, len(self.keys)))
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
    """As `index_plainly`, with the keys in another order, and without a Python object per occurrence.

    Most keys have up to eight bytes. Padded with spaces, such a key is one integer, which is quicker to hash.
    """
    import pyarrow as pa

    joined = b" ".join([b"", *texts, b" " * 8])
    text = np.frombuffer(joined, np.uint8)
    is_key = (text != ord(" ")) & (text - np.uint8(9) > 4)  # whitespace is 9 to 13, and what is below wraps
    edges = np.flatnonzero(is_key[1:] != is_key[:-1]) + 1
    if not len(edges):
        return index_plainly(texts)
    starts, lengths = edges[::2], edges[1::2] - edges[::2]
    long = np.flatnonzero(lengths > 8)

    # XOR with spaces makes the padding zeros, so that one mask cuts a key from what follows it.
    eight_bytes = np.ndarray(len(joined) - 7, "<u8", joined, strides=1)  # one starts at every byte
    codes = (eight_bytes[starts] ^ _SPACES) & _MASKS.take(lengths, mode="clip")
    # Arrow's constructors and NumPy conversions import pandas where it is installed; buffers do not.
    short = pa.Array.from_buffers(pa.uint64(), len(codes), [None, pa.py_buffer(codes)]).dictionary_encode()
    distinct = np.frombuffer(short.dictionary.buffers()[1], "<u8", len(short.dictionary))
    padded = np.full((len(distinct), 2), _SPACES)
    padded[:, 0] ^= distinct
    keys = padded.tobytes().split()
    columns = np.frombuffer(short.indices.buffers()[1], np.int32, len(codes)).copy()

    if len(long):
        columns -= columns > columns[long[0]]  # the code that all long keys share stands for no key
        buffers = [None, pa.py_buffer(edges), pa.py_buffer(joined)]
        keys_and_gaps = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)
        wanted = pa.Array.from_buffers(pa.int64(), len(long), [None, pa.py_buffer(2 * long)])
        encoded = keys_and_gaps.take(wanted).dictionary_encode()
        columns[long] = len(keys) + np.frombuffer(encoded.indices.buffers()[1], np.int32, len(long))
        keys += encoded.dictionary.to_pylist()
    text_ends = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)
    return keys, columns, np.append(0, np.searchsorted(starts, text_ends)).astype(np.int32)
