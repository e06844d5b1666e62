"""The stored form of a row. lua/rows.lua reads and writes the same.

One byte gives a width, and six the version that created the row. Then come class id, occurrences and
documents for each class in order, little-endian, in the least width that holds the largest of them.
Fixed widths let Lua take a row in one call, and NumPy a whole batch.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_nb.store.damage import damaged
from stream_nb.store.protocol import VERSION_BYTES

Integers = NDArray[np.int64]

_HEAD = 1 + VERSION_BYTES  # the width and the version
_WIDEST = 7  # bytes per number, so that each fits a signed 64-bit integer
_LARGEST = 256 ** np.arange(_WIDEST + 1) - 1  # the largest number of each width


class Counts(NamedTuple):
    """The counts in a list of rows: an entry per row and class, in that order."""

    rows: Integers
    class_ids: Integers
    occurrences: Integers
    documents: Integers


def decode_row(value: bytes) -> list[int]:
    """The version that created it, and then class id, occurrences and documents for each class.

    >>> decode_row(bytes([1, 9, 0, 0, 0, 0, 0, 2, 30, 4]))
    [9, 2, 30, 4]
    """
    width = value[0]
    if not 0 < width <= _WIDEST or len(value) <= _HEAD or (len(value) - _HEAD) % (3 * width):
        raise damaged("a row")
    ends = (1, *range(_HEAD, len(value) + 1, width))
    return [int.from_bytes(value[start:stop], "little") for start, stop in pairwise(ends)]


def decode_rows(values: Sequence[bytes]) -> tuple[Integers, Counts]:
    """The version that created each row, which is 0 for an absent one, and their counts."""
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    joined = b"".join([*values, bytes(16)])
    eight_bytes = np.ndarray(len(joined) - 7, "<i8", joined, strides=1)  # one starts at every byte
    starts = np.cumsum(lengths) - lengths
    stored_widths = eight_bytes[starts] & 255
    widths = np.clip(stored_widths, 1, _WIDEST)
    created = (eight_bytes[starts + 1] & _LARGEST[VERSION_BYTES]) * (lengths > 0)
    sizes, spare_bytes = np.divmod(np.maximum(lengths - _HEAD, 0), 3 * widths)
    if lengths[(sizes == 0) | (spare_bytes > 0) | (widths != stored_widths)].any():
        raise damaged("a row")
    rows = np.repeat(np.arange(len(values)), sizes)
    widths = widths[rows]
    places = starts[rows] + _HEAD + 3 * widths * (np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[rows])
    class_ids, occurrences, documents = (
        eight_bytes[places + n * widths] & _LARGEST[widths] for n in range(3)
    )
    return created, Counts(rows, class_ids, occurrences, documents)


def encode_rows(created: Integers, entries: Counts) -> list[bytes]:
    """The reverse of `decode_rows`. A row without entries is absent."""
    numbers = np.stack(entries[1:], axis=1).astype("<i8")
    largest, sizes = np.zeros_like(created), np.bincount(entries.rows, minlength=len(created))
    np.maximum.at(largest, entries.rows, numbers.max(axis=1))
    widths = np.searchsorted(_LARGEST, largest)
    is_kept = np.arange(8) < np.repeat(widths[entries.rows], 3)[:, None]
    bodies = numbers.view(np.uint8).reshape(-1, 8)[is_kept].tobytes()
    heads = (created << 8 | widths).astype("<i8").tobytes()
    return [
        heads[8 * row : 8 * row + _HEAD] + bodies[start:stop] if stop > start else b""
        for row, (start, stop) in enumerate(pairwise([0, *np.cumsum(3 * widths * sizes).tolist()]))
    ]
