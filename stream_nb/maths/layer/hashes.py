"""The layer names each feature by a 64-bit hash. Stored layers depend on these: a change is a new version."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from stream_nb.maths.bayes.counts import Flags, Floats, Integers
from stream_nb.text.keys import field_namespace

Hashes = NDArray[np.uint64]

CONSTANT = np.array([xxh3_64_intdigest(b" constant")], np.uint64)  # no key has a space
INDEX_BITS = 20  # the low bits of a mixed hash are zero, so that one sort can carry an index in them

_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)  # multipliers with well-spread bits
_HIGH_BITS = np.uint64(2**64 - 2**INDEX_BITS)
_BINS_PER_DOUBLING = (16, 2)  # fine bins tell close values apart, and coarse ones cover the gaps
_SORTED_FROM, _CACHED_UP_TO = 1000, 100_000  # hashes that are looked for, and hashes in a table
_FIELD_MARK = 0xDCFF  # the byte that a categorical value's key begins with, once it is decoded
_GRAM_SIZES = (3, 4, 5)
# Where blocks of unspaced scripts begin and end: Thai and Lao, Myanmar, Khmer, CJK and Hangul, rare Han.
_UNSPACED = np.array([0xE00, 0xF00, 0x1000, 0x10A0, 0x1780, 0x1800, 0x2E80, 0xD7B0, 0x20000, 0x40000], "u8")


def of_keys(keys: Sequence[bytes]) -> Hashes:
    return np.fromiter(map(xxh3_64_intdigest, keys), np.uint64, len(keys))


def mixed(first: Hashes, second: Hashes) -> Hashes:
    """The hash of each pair. Order matters."""
    both = first * _ODD[0] + second
    both ^= both >> np.uint64(32)
    both *= _ODD[1]
    both &= _HIGH_BITS
    return both


def of_bins(field: str, values: Floats) -> list[Hashes]:
    """For each width of bin, the bin of each value. Bins grow with the values, so they need no scale."""
    name = of_keys([field_namespace(field)])
    with np.errstate(divide="ignore"):
        doublings = np.maximum(np.log2(np.abs(values)), -2000)  # below any float but zero
    bins = (4 * np.floor(n * doublings) + 2 * (values < 0) + at for at, n in enumerate(_BINS_PER_DOUBLING))
    return [mixed(numbers.astype(np.int64).view(np.uint64), name) for numbers in bins]


def of_parts(keys: Sequence[bytes], grams: bool) -> tuple[Integers, Hashes]:
    """Single characters of unspaced scripts, and with `grams` each word's runs of 3 to 5 characters.

    Returns each part's word, as an index into `keys`, and its hash.
    """
    joined = b" ".join([b"", *keys, b""])
    if not grams and joined.isascii():
        return np.zeros(0, np.int64), np.zeros(0, np.uint64)
    text = joined.decode(errors="surrogateescape").encode("utf-32-le", "surrogatepass")
    points = np.frombuffer(text, "<u4").astype(np.uint64)
    word_of = np.cumsum(points == ord(" ")) - 1  # a space belongs to the word that follows it
    firsts = points[1:][points[:-1] == ord(" ")]
    is_word = np.append(firsts != _FIELD_MARK, False)[word_of]
    late = np.flatnonzero((points >= _UNSPACED[0]) & is_word)
    places = [late[np.searchsorted(_UNSPACED, points[late], "right") % 2 == 1]]
    runs = mixed(points, CONSTANT)
    hashes = [runs[places[0]]]
    for size in range(2, max(_GRAM_SIZES) + 1) if grams else ():
        runs = mixed(points[size - 1 :], runs[:-1])
        if size in _GRAM_SIZES:  # only its last character may be the space that ends the word
            places.append(
                np.flatnonzero((word_of[size - 2 : -1] == word_of[: len(runs)]) & is_word[: len(runs)])
            )
            hashes.append(runs[places[-1]])
    return word_of[np.concatenate(places)], np.concatenate(hashes)


def find(table: Hashes, hashes: Hashes) -> tuple[Flags, Integers]:
    """Which hashes a sorted table has, and where those are in it."""
    if not len(table):
        return np.zeros(len(hashes), bool), np.zeros(0, np.int64)
    if len(hashes) < _SORTED_FROM or len(table) < _CACHED_UP_TO:
        places = table.searchsorted(hashes)
    else:  # in order, each search stays within the processor's cache
        order, places = hashes.argsort(), np.empty(len(hashes), np.int64)
        places[order] = table.searchsorted(hashes[order])
    is_there = table.take(places, mode="clip") == hashes
    return is_there, places[is_there]
