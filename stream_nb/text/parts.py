"""The parts of a message, as its bag keeps them.

Among a bag's keys, a whitespace character other than the space starts a part and names its kind. So whatever
splits the keys at whitespace sees the same words with parts as without. The first part may lack its mark.
"""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from xxhash import xxh3_64_hexdigest

from stream_nb.text.keys import PARTS
from stream_nb.text.matrix import Matrix


class Kind(IntEnum):
    TEXT = 0
    QUOTE = 1
    SIGNATURE = 2
    SUBJECT = 3
    HEADERS = 4
    GIVEN = 5  # tokens and categorical values, which are no part of the text


_MARKS = b"\n", b"\r", b"\t", b"\x0b", b"\x0c", b"\n\n"
_KINDS = dict(zip(_MARKS, Kind, strict=True))
_MARK = re.compile(rb"([\t-\r](?:(?<=\n)\n)?)")  # one that starts with a set is quicker to find
_FINGERPRINTED = 16  # parts at either end of a message, where greetings, banners and footers are

_Integers = NDArray[np.int64]


def joined(parts: Iterable[tuple[Kind, bytes]]) -> bytes:
    """Without the empty ones.

    >>> split(joined([(Kind.TEXT, b"a b"), (Kind.TEXT, b" "), (Kind.QUOTE, b"c")]))
    [(<Kind.TEXT: 0>, b'a b'), (<Kind.QUOTE: 1>, b'c')]
    """
    marked = b"".join([_MARKS[kind] + keys for kind, keys in parts if keys.strip()])
    return marked if marked.startswith(_MARKS[Kind.GIVEN]) else marked.removeprefix(_MARKS[Kind.TEXT])


def with_given(keys: bytes, given: Sequence[bytes]) -> bytes:
    return keys + _MARKS[Kind.GIVEN] + b" ".join(given) if given else keys


def split(keys: bytes) -> list[tuple[Kind, bytes]]:
    first, *rest = _MARK.split(keys)
    parts = list(zip(map(_KINDS.__getitem__, rest[::2]), rest[1::2], strict=True))
    return [(Kind.TEXT, first), *parts] if first.strip() or not parts else parts


def is_unmarked(keys: bytes) -> bool:
    return not any(mark in keys for mark in _MARKS[:-1])


def has_marks(keys: bytes) -> bool:
    """Apart from the one before what was given."""
    if any(mark in keys for mark in _MARKS[Kind.QUOTE : Kind.GIVEN]):
        return True
    return _MARKS[Kind.TEXT] in keys and keys.count(_MARKS[Kind.TEXT]) > 2 * keys.count(_MARKS[Kind.GIVEN])


class Parts(NamedTuple):
    """Those of some bags, in order. Each bag has at least one, and each array an entry for each.

    A part of a text that has several also has a row of counts, which tells in how many learned messages it
    stood, and with how many words in all.
    """

    bags: _Integers
    kinds: _Integers
    sizes: _Integers  # in keys
    rows: _Integers  # places in `row_keys`, or -1
    row_keys: list[bytes]

    @staticmethod
    def of(bags: Sequence[bytes]) -> "Parts":
        found: list[tuple[int, int, int, int]] = []
        places: dict[bytes, int] = {}
        for at, keys in enumerate(bags):
            parts = split(keys)
            written = [number for number, (kind, _) in enumerate(parts) if kind < Kind.SUBJECT]
            named = {*written[:_FINGERPRINTED], *written[-_FINGERPRINTED:]} if len(written) > 1 else ()
            for number, (kind, own) in enumerate(parts):
                words, row = own.split(), -1
                if number in named:
                    row = places.setdefault(xxh3_64_hexdigest(b" ".join(words)).encode(), len(places))
                found.append((at, kind, len(words), row))
        owners, kinds, sizes, rows = np.array(found, np.int64).reshape(-1, 4).T
        return Parts(owners, kinds, sizes, rows, [PARTS + name for name in places])

    @staticmethod
    def of_whole(sizes: _Integers) -> "Parts":
        """`of` for bags that have no marks, and so many keys each."""
        return Parts(np.arange(len(sizes)), np.zeros_like(sizes), sizes, np.full(len(sizes), -1), [])

    def written_words(self) -> _Integers:
        """Of each bag, without subject and headers."""
        return np.bincount(self.bags, self.sizes * (self.kinds < Kind.SUBJECT)).astype(np.int64)

    def as_matrix(self) -> Matrix:
        """Each bag with each of its rows, as often as it has words."""
        words, base = self.written_words(), len(self.row_keys) or 1
        owners, rows = np.divmod(np.unique((self.bags * base + self.rows)[self.rows >= 0]), base)
        counted = sparse.csr_array((words[owners], (owners, rows)), (len(words), len(self.row_keys)))
        return Matrix(self.row_keys, np.zeros(0, np.int32), np.zeros(len(words) + 1, np.int32), counted)
