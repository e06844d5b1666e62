"""The depth and length of JSON, measured before it is decoded, in linear time and little memory."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

_AT_ONCE = 2000  # texts whose bytes are gone through together, which then stay in the processor's cache
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_WHOLE_STRINGS = re.compile(rb'(?:[^"]++|"(?:[^"\\]++|\\.)*+")*+', re.DOTALL)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b"[]{},"))
_STEPS = np.zeros(256, np.int32)  # by byte: how it changes the depth
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_CHUNK = 2**20


def depth(raw: bytes) -> int:
    """
    >>> depth(b'{"a": [1, "[[["]}')
    2
    """
    return max((int(depths.max()) for _, depths in _structure(raw)), default=0)


def array_length(raw: bytes) -> int:
    """The elements of an array that is not empty.

    >>> array_length(b'[{"a": 1, "b": 2}, "x,y", [1, 2]]')
    3
    """
    return 1 + sum(int(((marks == ord(",")) & (depths == 1)).sum()) for marks, depths in _structure(raw))


def _structure(raw: bytes) -> Iterator[tuple[NDArray[np.uint8], NDArray[np.int32]]]:
    """The brackets and commas outside strings, a chunk at a time, and the depth after each."""
    reached, start = 0, 0
    while start < len(raw):
        stop = _chunk_end(raw, start)
        marks = np.frombuffer(_STRING.sub(b"", raw[start:stop]).translate(None, _NOT_STRUCTURE), np.uint8)
        if len(marks):
            depths = reached + np.cumsum(_STEPS[marks], dtype=np.int32)
            reached = int(depths[-1])
            yield marks, depths
        start = stop


def _chunk_end(raw: bytes, start: int) -> int:
    """About a chunk further on, and outside any string."""
    whole = _WHOLE_STRINGS.match(raw, start, start + _CHUNK)
    stop = whole.end() if whole else start
    return cut.end() if (cut := _STRING.match(raw, stop)) else stop


def most_brackets(raws: Sequence[bytes]) -> int:
    """The most opening brackets that any one text has, which its depth cannot exceed.

    >>> most_brackets([b"{}", b"[{}, {}]", b""])
    3
    """
    if len(raws) > _AT_ONCE:
        return max(most_brackets(raws[at : at + _AT_ONCE]) for at in range(0, len(raws), _AT_ONCE))
    # The bytes of [ and { differ only in this bit.
    places = np.flatnonzero((np.frombuffer(b"".join(raws), np.uint8) | 0x20) == ord("{"))
    ends = np.cumsum(np.fromiter(map(len, raws), np.int64, len(raws)))
    return int(np.diff(np.searchsorted(places, ends), prepend=0).max(initial=0))
