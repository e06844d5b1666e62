"""What the layer sees of a message: keys, their adjacent pairs and parts, bins of numbers, and a constant.

All of it comes from the message's bag, so it can be had from any ledger.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from stream_nb.maths.bayes.counts import Flags, Floats, Integers
from stream_nb.maths.layer import hashes
from stream_nb.maths.layer.hashes import INDEX_BITS, Hashes
from stream_nb.text.bags import Bags
from stream_nb.text.matrix import Matrix


class Features(NamedTuple):
    """`values` has shape (records, features). Each record has unit length.

    Before that, a value is 1 + ln(count), or the count itself where weights have made it less than 1.
    """

    hashes: Hashes
    values: sparse.csc_array
    is_pair: Flags


class Shares(NamedTuple):
    """Something summed over one record's features, split by where each feature came from."""

    keys: Floats  # for each key of its matrix. A pair gives half to each of its words
    numbers: dict[str, float]
    constant: float


def features_of(bags: Bags, grams: bool) -> Features:
    kinds = _kinds(bags, grams)
    names, amounts, records, sizes = map(np.concatenate, zip(*kinds, strict=True))
    amounts, many = amounts.astype(float), np.flatnonzero(amounts > 1)
    amounts[many] = np.log(amounts[many]) + 1
    amounts /= np.sqrt(np.bincount(records, amounts**2, len(bags))).take(records)
    is_pair = np.repeat([kind is kinds.pairs for kind in kinds], [len(kind.hashes) for kind in kinds])
    return Features(names, _Kind(names, amounts, records, sizes).as_matrix(len(bags)), is_pair)


def features_of_words(keys: list[bytes], grams: bool) -> tuple[Hashes, Floats]:
    """The hashes and values that `features_of` gives one text, without the cost of making matrices."""
    words = hashes.of_keys(keys)
    kinds = words, hashes.mixed(words[:-1], words[1:]), hashes.of_parts(keys, grams)[1], hashes.CONSTANT
    (names := np.concatenate(kinds)).sort()
    amounts = np.log(_sizes(starts := _run_starts(names), len(names))) + 1
    return names[starts], amounts / np.sqrt(amounts @ amounts)


def shares_of(bags: Bags, grams: bool, amounts: Floats) -> Shares:
    """`bags` holds one record, and `amounts` a number for each of its features."""
    kinds, matrix = _kinds(bags, grams), bags.matrix
    keys, pairs, parts, bins, constant = np.split(
        amounts, np.cumsum([len(kind.hashes) for kind in kinds[:-1]])
    )
    first, pair_hashes = _pairs(matrix, kinds.keys.hashes)
    halves = (pairs / kinds.pairs.amounts / 2)[np.searchsorted(kinds.pairs.hashes, pair_hashes)]
    if matrix.weights is not None:
        halves *= _of_pairs(matrix.weights, first)
    words, part_hashes = hashes.of_parts(matrix.keys, grams)
    each = (parts / kinds.parts.amounts)[np.searchsorted(kinds.parts.hashes, part_hashes)]
    keys = keys + np.bincount(
        np.concatenate([matrix.columns[first], matrix.columns[first + 1], words]),
        np.concatenate([halves, halves, each * matrix.amounts.data[words]]),
        len(keys),
    )
    numbers = {
        field: float(bins[np.isin(kinds.bins.hashes, hashes.of_bins(field, np.array([value])))].sum())
        for field, value in bags.numeric.get(0, {}).items()
    }
    return Shares(keys, numbers, float(constant[0]))


class _Kind(NamedTuple):
    """Some features as compressed columns. Feature i has `sizes[i]` of the entries."""

    hashes: Hashes
    amounts: NDArray[Any]
    records: NDArray[np.int32]
    sizes: NDArray[Any]

    @staticmethod
    def of(names: Hashes, counts: sparse.csc_array) -> "_Kind":
        return _Kind(names, counts.data, counts.indices, counts.indptr[1:] - counts.indptr[:-1])

    def as_matrix(self, records: int) -> sparse.csc_array:
        starts = np.concatenate([[0], self.sizes]).cumsum(dtype=np.int32)
        return sparse.csc_array((self.amounts, self.records, starts), (records, len(self.hashes)))


_NONE = _Kind(np.zeros(0, np.uint64), *np.zeros((3, 0), np.int32))


class _Kinds(NamedTuple):
    keys: _Kind
    pairs: _Kind
    parts: _Kind
    bins: _Kind
    constant: _Kind


def _kinds(bags: Bags, grams: bool) -> _Kinds:
    matrix, records = bags.matrix, len(bags)
    keys = _Kind.of(hashes.of_keys(matrix.keys), matrix.amounts)
    first, pair_hashes = _pairs(matrix, keys.hashes)
    each = np.arange(records, dtype=np.int32)
    record_of = each.repeat(matrix.offsets[1:] - matrix.offsets[:-1])
    weights = None if matrix.weights is None else _of_pairs(matrix.weights, first)
    return _Kinds(
        keys,
        _counted(record_of[first], pair_hashes, records, weights),
        _parts(matrix, grams),
        _counted(*_bins(bags), records) if bags.numeric else _NONE,
        _Kind(hashes.CONSTANT, np.ones_like(each), each, np.array([records])),
    )


def _parts(matrix: Matrix, grams: bool) -> _Kind:
    words, part_hashes = hashes.of_parts(matrix.keys, grams)
    if not len(words):
        return _NONE
    parts = _counted(words, part_hashes, len(matrix.keys))
    return _Kind.of(parts.hashes, matrix.amounts @ parts.as_matrix(len(matrix.keys)))


def _pairs(matrix: Matrix, key_hashes: Hashes) -> tuple[Integers, Hashes]:
    """Where in `matrix.columns` each adjacent pair begins, and its hash."""
    has_next = np.ones(len(matrix.columns) + 1, bool)
    has_next[matrix.offsets - 1] = False
    first, sequence = np.flatnonzero(has_next), key_hashes[matrix.columns]
    return first, hashes.mixed(sequence[:-1], sequence[1:])[first]


def _of_pairs(weights: Floats, first: Integers) -> Floats:
    lesser: Floats = np.minimum(weights[first], weights[first + 1])
    return lesser


def _bins(bags: Bags) -> tuple[Integers, Hashes]:
    by_field: dict[str, dict[int, float]] = {}
    for record, numbers in bags.numeric.items():
        for field, value in numbers.items():
            by_field.setdefault(field, {})[record] = value
    records, names = [np.zeros(0, np.int64)], [np.zeros(0, np.uint64)]
    for field, values in by_field.items():
        for bins in hashes.of_bins(field, np.array(list(values.values()))):
            records.append(np.array(list(values)))
            names.append(bins)
    return np.concatenate(records), np.concatenate(names)


def _counted(record_of: NDArray[Any], names: Hashes, records: int, weights: Floats | None = None) -> _Kind:
    """Counts occurrences of mixed hashes by record. One sort puts them in the order of compressed columns."""
    if records > 2**INDEX_BITS:  # too many for a hash's spare bits
        distinct, columns = np.unique(names, return_inverse=True)
        cells = np.ones(len(names), np.int64) if weights is None else weights, (record_of, columns)
        return _Kind.of(distinct, sparse.csc_array(cells, (records, len(distinct))))
    entries = names | record_of.astype(np.uint64)
    if weights is None or not len(weights):
        entries.sort()
        starts = _run_starts(entries)
        counts = _sizes(starts, len(entries))
    else:
        starts = _run_starts(entries := entries[order := np.argsort(entries)])
        counts = np.add.reduceat(weights[order], starts)
    entries = entries[starts]
    rows = entries & np.uint64(2**INDEX_BITS - 1)
    firsts = _run_starts(names := entries ^ rows)
    return _Kind(names[firsts], counts, rows.astype(np.int32), _sizes(firsts, len(names)))


def _sizes(starts: Integers, end: int) -> Integers:
    sizes: Integers = np.concatenate([starts[1:], [end]])[: len(starts)] - starts
    return sizes


def _run_starts(ordered: Hashes) -> Integers:
    is_start = np.ones(len(ordered), bool)
    is_start[1:] = ordered[1:] != ordered[:-1]
    return np.flatnonzero(is_start)
