"""The stored form of a row. lua/rows.lua reads and writes the same.

One byte gives a width, and six the version that created the row. Then come class id, occurrences and
documents for each class in order, little-endian, in the least width that holds the largest of them.
Fixed widths let Lua take a row in one call, and NumPy a whole batch.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_nb.store.damage import damaged
from stream_nb.store.protocol import VERSION_BYTES

Integers = NDArray[np.int64]

_HEAD = 1 + VERSION_BYTES  # the width and the version
_WIDEST = 7  # bytes per number, so that each fits a signed 64-bit integer
_LARGEST = 256 ** np.arange(_WIDEST + 1) - 1  # the largest number of each width
_ARRAY, _BINARY, _FRAME = 0xDD, 0xC6, 5  # MessagePack: two type bytes, and their size with a 32-bit length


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
    ends = (1, *range(_HEAD, len(value) + 1, _width_of(value)))
    return [int.from_bytes(value[start:stop], "little") for start, stop in pairwise(ends)]


def _width_of(row: bytes) -> int:
    if not 0 < (width := row[0]) <= _WIDEST or len(row) <= _HEAD or (len(row) - _HEAD) % (3 * width):
        raise damaged("a row")
    return width


def added_to(row: bytes, version: int, class_id: int, occurrences: int, documents: int) -> tuple[bytes, int]:
    """A row with higher counts for one class, and the documents that it had. An absent row gets `version`.

    >>> row, _ = added_to(b"", 9, 2, 30, 4)
    >>> row, had = added_to(row, 10, 2, 300, 1)
    >>> decode_row(row), had
    ([9, 2, 330, 5], 4)
    """
    if row:
        width = _width_of(row)
    else:
        width = ((class_id | occurrences | documents).bit_length() + 7) // 8
        row = bytes([width]) + version.to_bytes(VERSION_BYTES, "little")
    size, bits, mask = 3 * width, 8 * width, 256**width - 1
    low, high, entry = 0, (len(row) - _HEAD) // size, 0
    while low < high and not entry:
        middle = (low + high) // 2
        found = int.from_bytes(row[(at := _HEAD + middle * size) : at + size], "little")
        if found & mask == class_id:
            low, entry = middle, found
        elif found & mask < class_id:
            low = middle + 1
        else:
            high = middle
    had, at = entry >> 2 * bits, _HEAD + low * size
    occurs, now = occurrences + (entry >> bits & mask), documents + had
    if class_id | occurs | now > mask:
        return added_to(_widened(row), version, class_id, occurrences, documents)
    new = (class_id | occurs << bits | now << 2 * bits).to_bytes(size, "little")
    return row[:at] + new + row[at + size * (entry > 0) :], had


def _widened(row: bytes) -> bytes:
    numbers = (row[at : at + row[0]] + b"\0" for at in range(_HEAD, len(row), row[0]))
    return b"".join([bytes([row[0] + 1]), row[1:_HEAD], *numbers])


def decode_rows(values: Sequence[bytes]) -> tuple[Integers, Counts]:
    """The version that created each row, which is 0 for an absent one, and their counts."""
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    joined = b"".join([*values, bytes(16)])
    eight_bytes = np.ndarray(len(joined) - 7, "<i8", joined, strides=1)  # one starts at every byte
    starts = lengths.cumsum() - lengths
    stored_widths = eight_bytes[starts] & 255
    widths = np.minimum(np.maximum(stored_widths, 1), _WIDEST)
    created = (eight_bytes[starts + 1] & _LARGEST[VERSION_BYTES]) * (lengths > 0)
    sizes, spare_bytes = np.divmod(np.maximum(lengths - _HEAD, 0), 3 * widths)
    if lengths[(sizes == 0) | (spare_bytes > 0) | (widths != stored_widths)].any():
        raise damaged("a row")
    rows = np.arange(len(values)).repeat(sizes)
    places, widths = _places(starts + _HEAD, widths, sizes)
    masks = _LARGEST.take(widths)
    class_ids, occurrences, documents = (eight_bytes[places + n * widths] & masks for n in range(3))
    return created, Counts(rows, class_ids, occurrences, documents)


def encode_rows(created: Integers, entries: Counts) -> list[bytes]:
    """The reverse of `decode_rows`. A row without entries is absent.

    The rows are laid out as a MessagePack array, because unpacking one is the fastest way to cut up a buffer.
    """
    largest, sizes = np.zeros_like(created), np.bincount(entries.rows, minlength=len(created))
    np.maximum.at(largest, entries.rows, entries.class_ids | entries.occurrences | entries.documents)
    widths = np.searchsorted(_LARGEST, largest)
    lengths = (_HEAD + 3 * widths * sizes) * (sizes > 0)
    starts = _FRAME + np.cumsum(_FRAME + lengths) - lengths
    size = _FRAME * (1 + len(created)) + int(lengths.sum())
    buffer = np.zeros(size + 8, np.uint8)
    # From the highest byte down. A byte beyond a number's width lands on something that is written later.
    places, entry_widths = _places(starts + _HEAD, widths, sizes)
    columns = [(places + n * entry_widths, numbers) for n, numbers in enumerate(entries[1:])]
    for byte in reversed(range(widths.max(initial=0))):
        for at, numbers in columns:
            buffer[byte:][at] = (numbers >> 8 * byte).astype(np.uint8)
    big_endian, little_endian = (np.ndarray(size, kind, buffer, strides=1) for kind in (">u4", "<u4"))
    buffer[0], big_endian[1] = _ARRAY, len(created)
    buffer[starts - _FRAME], big_endian[starts - _FRAME + 1] = _BINARY, lengths
    heads, starts = (created << 8 | widths)[sizes > 0], starts[sizes > 0]
    little_endian[starts], little_endian[starts + _HEAD - 4] = heads, heads >> 8 * (_HEAD - 4)
    rows: list[bytes] = msgspec.msgpack.decode(buffer[:size].data)
    return rows


def _places(starts: Integers, widths: Integers, sizes: Integers) -> tuple[Integers, Integers]:
    """Where each entry begins and its width, given those of each row's first entry and their number."""
    each, firsts = widths.repeat(sizes), sizes.cumsum() - sizes
    return (starts - 3 * widths * firsts).repeat(sizes) + each * np.arange(0, 3 * len(each), 3), each
