"""A batch of bags as one sparse matrix over the batch's own keys."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from stream_nb.features.featurizer import Bag

_ARROW_FROM = 64  # bags; below this, setting Arrow up costs more than it saves

_Indices = NDArray[np.int32]


class Matrix(NamedTuple):
    """`counts` has shape (bags, keys), in compressed columns with one entry per bag and key."""

    keys: list[bytes]
    counts: sparse.csc_array


def vectorize(bags: Sequence[Bag]) -> Matrix:
    """
    >>> keys, counts = vectorize([Bag(b"a b a"), Bag(b"", {b"b": 5})])
    >>> keys, counts.toarray().tolist()
    ([b'a', b'b'], [[2, 1], [0, 5]])
    """
    index = index_with_arrow if len(bags) >= _ARROW_FROM else index_plainly
    keys, columns, offsets = index([bag.keys for bag in bags])
    counted = [(row, *entry) for row, bag in enumerate(bags) if bag.counts for entry in bag.counts.items()]
    if counted:
        known = {key: column for column, key in enumerate(keys)}
        counted_columns = [known.setdefault(key, len(known)) for _, key, _ in counted]
        keys = list(known)
    shape = (len(bags), len(keys))
    counts = sparse.csr_array((np.ones(len(columns), np.int64), columns, offsets), shape).tocsc()
    counts.sum_duplicates()
    if counted:
        rows, _, values = zip(*counted, strict=True)
        counts += sparse.csc_array((values, (rows, counted_columns)), shape)
    return Matrix(keys, counts)


def index_plainly(texts: list[bytes]) -> tuple[list[bytes], _Indices, _Indices]:
    """The distinct keys, each occurrence's place among them, and where each text's occurrences start."""
    split = [text.split() for text in texts]
    known: dict[bytes, int] = {}
    columns = [known.setdefault(key, len(known)) for key in chain.from_iterable(split)]
    return list(known), np.array(columns, np.int32), np.array([0, *accumulate(map(len, split))], np.int32)


def index_with_arrow(texts: list[bytes]) -> tuple[list[bytes], _Indices, _Indices]:
    """The same as `index_plainly`, without a Python object per occurrence."""
    import pyarrow as pa
    import pyarrow.compute as pc

    # Arrow's constructors and NumPy conversions import pandas where it is installed; buffers do not.
    stripped = [text.strip() for text in texts]
    filled = [text for text in stripped if text]  # Arrow would split an empty text into one empty key
    if not filled:
        return index_plainly(texts)
    ends = np.array([0, *accumulate(map(len, filled))], np.int32)
    joined = pa.StringArray.from_buffers(len(filled), pa.py_buffer(ends), pa.py_buffer(b"".join(filled)))
    split = pc.ascii_split_whitespace(joined)
    encoded = split.values.view(pa.binary()).dictionary_encode()
    starts = np.frombuffer(split.offsets.buffers()[1], np.int32, len(filled) + 1)
    columns = np.frombuffer(encoded.indices.buffers()[1], np.int32, len(encoded))
    offsets = starts[np.cumsum([0, *map(bool, stripped)])]
    return encoded.dictionary.to_pylist(), columns, offsets
