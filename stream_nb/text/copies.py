"""Finding the near-copies among some bags."""

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy import sparse
from xxhash import xxh3_64_intdigest

from stream_nb.text.bags import Bags
from stream_nb.text.keys import field_columns

_Integers = NDArray[np.int64]

_HASHES, _BAND, _AGREEING = 32, 4, 22  # near-copies share about two thirds of their words
_FEWEST = 4  # words
_UNLIKELY = 1.9  # the shared words must come together by chance less than once in this power of the bags
_MULTIPLIERS = np.array([xxh3_64_intdigest(b"%d" % number) | 1 for number in range(_HASHES)], np.uint64)


def groups(bags: Bags, is_own: NDArray[np.bool_], kinds: _Integers) -> _Integers:
    """A number for each bag, which near-copies of one of `kinds` share. They are found by MinHash.

    `is_own` marks the entries of `matrix.columns` that are compared. A number is not, nor a word that only
    one bag has, since they were likely filled in.
    """
    matrix, count = bags.matrix, len(bags)
    is_word = ~np.fromiter(map(bytes.isdigit, matrix.keys), bool)
    for columns in field_columns(matrix.keys).values():
        is_word[columns] = False
    owners = np.repeat(np.arange(count), np.diff(matrix.offsets))
    is_own = is_own & is_word[matrix.columns]
    having = np.diff(matrix.counts.indptr)
    is_kept = is_own & (having > 1)[matrix.columns]
    kept, whole = (np.bincount(owners[marks], minlength=count) for marks in (is_kept, is_own))
    # Texts of a few common words come again by chance. Such a one is no copy, and gives nothing away.
    rarities = np.log(count / np.maximum(having, 1))[matrix.columns] * is_kept
    rarity, enough = np.bincount(owners, rarities, count), _UNLIKELY * np.log(max(count, 1))
    is_kept &= ((kept >= _FEWEST) & (kept >= 0.6 * whole) & (rarity >= enough))[owners]
    compared, starts = np.unique(owners[is_kept], return_index=True)
    if not len(compared):
        return np.arange(count)
    hashes, columns = np.fromiter(map(xxh3_64_intdigest, matrix.keys), np.uint64), matrix.columns[is_kept]
    least = np.stack([np.minimum.reduceat((hashes * one)[columns], starts) for one in _MULTIPLIERS], axis=1)
    links = []
    for band in np.hsplit(least, _HASHES // _BAND):
        names = band @ _MULTIPLIERS[:_BAND] + kinds[compared].astype(np.uint64)
        _, firsts, places = np.unique(names, return_index=True, return_inverse=True)
        agreeing = (least == least[firsts[places]]).sum(axis=1)
        is_near = (agreeing >= _AGREEING) & (agreeing / _HASHES * rarity[compared] >= enough)
        links.append(compared[np.stack([np.flatnonzero(is_near), firsts[places][is_near]])])
    ends = np.hstack(links)
    graph = sparse.coo_array((np.ones(ends.shape[1], bool), (ends[0], ends[1])), (count, count))
    return np.asarray(scipy.sparse.csgraph.connected_components(graph, directed=False)[1], np.int64)
