"""Sentence vectors as counts: a row for each dimension, which holds every class's sum.

A vector is int8. In its row a value counts as `value + OFFSET` occurrences in one document, which keeps
occurrences above zero as in any other row. So sums are exact, and stores need not know about vectors.
"""

from collections.abc import Collection
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from stream_nb.text.bags import Bags
from stream_nb.text.embeddings.encoder import SCALE
from stream_nb.text.keys import VECTOR

OFFSET = 128

_Floats = NDArray[np.float64]
_Integers = NDArray[np.int64]


def dimension_keys(dimensions: int) -> list[bytes]:
    return list(_keys(dimensions))


def class_means(occurrences: _Floats, documents: _Floats) -> tuple[_Floats, _Floats]:
    """From the rows of `dimension_keys`, of shape (dimensions, classes).

    Gives the means on the scale of unit vectors, shape (classes, dimensions), and how many vectors each class
    has. The mean of a class without any is zero.

    >>> means, counts = class_means(np.array([[510.0, 0], [256, 0]]), np.array([[2.0, 0], [2, 0]]))
    >>> means.tolist(), counts.tolist()
    ([[1.0, 0.0], [0.0, 0.0]], [2.0, 0.0])
    """
    counts = documents.max(axis=0, initial=0)
    return ((occurrences - OFFSET * documents) / (SCALE * np.where(counts > 0, counts, 1))).T, counts


def vectors_of(bags: Bags, dimensions: int) -> tuple[_Floats, NDArray[np.bool_]]:
    """The vectors on the unit scale, shape (bags, dimensions), and which bags have one. The rest are zero."""
    vectors, has_vector = np.zeros((len(bags), dimensions)), np.zeros(len(bags), bool)
    if places := list(bags.vectors):
        vectors[places], has_vector[places] = stacked(bags.vectors.values(), dimensions) / SCALE, True
    return vectors, has_vector


def stacked(vectors: Collection[bytes], dimensions: int) -> NDArray[np.int8]:
    """Shape (vectors, dimensions)."""
    if any(len(vector) != dimensions for vector in vectors):
        raise ValueError(f"a vector does not have {dimensions} dimensions")
    return np.frombuffer(b"".join(vectors), np.int8).reshape(len(vectors), dimensions)


def class_sums(
    vectors: Collection[bytes], class_ids: _Integers, times: _Integers
) -> tuple[_Integers, _Integers, _Integers]:
    """Each vector counts `times` times, which is below zero to unlearn it.

    Gives the distinct class ids in order, their occurrences of shape (dimensions, classes), and documents.

    >>> found = class_sums([b"\\x01\\xff", b"\\x02\\x00"], np.array([7, 7]), np.array([1, 1]))
    >>> [part.tolist() for part in found]
    [[7], [[259], [255]], [2]]
    """
    distinct, rows = np.unique(class_ids, return_inverse=True)
    members = sparse.csr_array((times, (rows, np.arange(len(rows)))), (len(distinct), len(rows)))
    documents = members.sum(axis=1)
    sums = members @ stacked(vectors, len(next(iter(vectors))))
    return distinct, sums.T + OFFSET * documents, documents


@cache
def _keys(dimensions: int) -> tuple[bytes, ...]:
    return tuple(VECTOR + b"%d" % dimension for dimension in range(dimensions))
