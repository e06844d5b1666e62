"""The rows that --field-pairs adds. They follow from a bag's categorical values, so no ledger holds them.

Each two values of a record have three: one for both, and for each value one that says that it came with the
other's field. Those last keep the estimates right where fields are missing, or are added later.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_hexdigest

from stream_nb.core import bounds
from stream_nb.text.bags import Bags
from stream_nb.text.keys import PAIRS, field_columns
from stream_nb.text.matrix import Matrix

# Of a record, the first by name. This many make 1,488 rows, which one step holds even with 1,000 classes.
# Stored counts rest on it, so it cannot change.
MOST_FIELDS = 32

_Integers = NDArray[np.int64]


class PairRows(NamedTuple):
    """`both` and `parent` have shape (bags, fields, fields), and hold places in `keys`, or -1."""

    keys: list[bytes]
    both: _Integers
    parent: _Integers

    def as_matrix(self) -> Matrix:
        """Each bag with each of its rows once."""
        first, second = np.triu_indices(self.both.shape[1], 1)
        places = np.hstack(
            [self.both[:, first, second], self.parent[:, first, second], self.parent[:, second, first]]
        )
        offsets = np.append(0, np.cumsum((places >= 0).sum(axis=1)))
        return Matrix(self.keys, places[places >= 0].astype(np.int32), offsets.astype(np.int32), None)


class FieldPairs:
    """`values` has shape (bags, fields): places in `value_keys`, and -1 after a bag's last value.

    >>> from stream_nb.text.keys import value_key
    >>> pairs = FieldPairs(Bags([b"word", value_key("a", "1") + b" " + value_key("b", "2")]).matrix)
    >>> pairs.values.tolist(), len(pairs.rows().keys)
    ([[-1, -1], [0, 1]], 3)
    """

    def __init__(self, matrix: Matrix) -> None:
        by_field = field_columns(matrix.keys)
        field_of = np.full(len(matrix.keys), -1)
        for number, columns in enumerate(by_field.values()):
            field_of[columns] = number
        entries = np.flatnonzero(field_of[matrix.columns] >= 0)
        bags = np.searchsorted(matrix.offsets, entries, "right") - 1
        # A bag has its values in order of field.
        ranks = np.arange(len(entries)) - np.searchsorted(bags, bags)
        entries, bags, ranks = (array[ranks < MOST_FIELDS] for array in (entries, bags, ranks))

        # Where the distinct values are among the matrix's keys.
        self.columns, places = np.unique(matrix.columns[entries], return_inverse=True)
        self.value_keys = [matrix.keys[column] for column in self.columns.tolist()]
        self.namespaces, self.field_of = list(by_field), field_of[self.columns]
        self.values: _Integers = np.full((len(matrix.offsets) - 1, ranks.max(initial=0) + 1), -1)
        self.values[bags, ranks] = places

    def bags_per_step(self, classes: int) -> int:
        return bounds.rows_per_step(self.values.shape[1] ** 2 * classes)

    def rows(self) -> PairRows:
        values, width = self.values, self.values.shape[1]
        is_pair = (values[:, :, None] >= 0) & (values[:, None] >= 0) & ~np.eye(width, dtype=bool)
        bags, first, second = np.nonzero(is_pair)
        one, other = values[bags, first], values[bags, second]
        both, parent = np.full((2, *is_pair.shape), -1)
        ordered = first < second
        earlier, later = np.where(ordered, one, other), np.where(ordered, other, one)
        keys, both[is_pair] = self._joined(earlier, later, self.value_keys)
        parent_keys, places = self._joined(one, self.field_of[other], self.namespaces)
        parent[is_pair] = places + len(keys)
        return PairRows(keys + parent_keys, both, parent)

    def _joined(
        self, values: _Integers, others: _Integers, names: list[bytes]
    ) -> tuple[list[bytes], _Integers]:
        """The distinct keys of a value with one of `names`, and each one's place. A hash keeps keys short."""
        base = max(len(names), 1)
        codes, places = np.unique(values * base + others, return_inverse=True)
        joined = (self.value_keys[code // base] + names[code % base] for code in codes.tolist())
        return [PAIRS + xxh3_128_hexdigest(name).encode() for name in joined], places


def in_steps(bags: Bags, classes: int) -> Iterator[tuple[slice, FieldPairs]]:
    size = FieldPairs(bags.matrix).bags_per_step(classes)
    for start in range(0, len(bags), size):
        yield slice(start, start + size), FieldPairs(bags.part(start, start + size).matrix)
