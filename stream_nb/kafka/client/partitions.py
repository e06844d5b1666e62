"""Which partition a message goes to."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from kafka.partitioner import murmur2

# The constants of MurmurHash2, with the seed of Kafka's Java client.
_SEED, _MULTIPLIER = 0x9747B28C, np.uint32(0x5BD1E995)
_MIN_KEYS_FOR_NUMPY = 16  # fewer keys of one length are quicker to hash one by one


def key_hashes(keys: Sequence[bytes | None]) -> list[int | None]:
    """What Java's client takes modulo the number of partitions, so a key lands where other clients put it.

    >>> key_hashes([b"abc", None])
    [479470107, None]
    """
    by_length = defaultdict(list)
    for index, key in enumerate(keys):
        if key is not None:
            by_length[len(key)].append((index, key))
    hashes: list[int | None] = [None] * len(keys)
    for length, group in by_length.items():
        places, alike = zip(*group, strict=True)
        found = _murmur2_at_once(alike, length) if len(alike) >= _MIN_KEYS_FOR_NUMPY else map(murmur2, alike)
        for place, value in zip(places, found, strict=True):
            hashes[place] = value & 0x7FFFFFFF
    return hashes


def _murmur2_at_once(keys: Sequence[bytes], length: int) -> list[int]:
    padding = bytes(-length % 4)
    words = np.frombuffer(padding.join([*keys, b""]), "<u4").reshape(len(keys), (length + 3) // 4)
    mixed = words[:, : length // 4] * _MULTIPLIER
    mixed = (mixed ^ mixed >> 24) * _MULTIPLIER
    state = np.full(len(keys), _SEED ^ length, np.uint32)
    for column in mixed.T:
        state = state * _MULTIPLIER ^ column
    if padding:
        state = (state ^ words[:, -1]) * _MULTIPLIER
    state = (state ^ state >> 13) * _MULTIPLIER
    hashes: list[int] = (state ^ state >> 15).tolist()
    return hashes
