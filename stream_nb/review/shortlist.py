"""Keeping the most doubtful of many messages, without near-duplicates, in bounded memory."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from stream_nb.core.records import Label
from stream_nb.text.bags import Bag

ALIKE = 0.7  # two messages are near-duplicates if they share this much of the features that either has
_SPARE = 1000  # candidates that are gathered before the list is thinned again
_LAST = (math.inf, math.inf)


class Candidate(NamedTuple):
    """A scored message. `ticket` is a random number, and `source` whatever the caller needs to show it."""

    margin: float  # between its two likeliest classes; 0 if the model has nothing to go on
    ticket: float
    key: bytes | None
    bag: Bag
    probabilities: dict[Label, float]
    source: Any

    @property
    def rank(self) -> tuple[float, float]:
        return self.margin, self.ticket


class Shortlist:
    """It keeps twice `size`, so that enough are left when later messages displace their like."""

    def __init__(self, size: int) -> None:
        self.worst = _LAST  # no candidate that ranks after this can be among them
        self._most = 2 * size
        self._held: list[Candidate] = []

    def add(self, candidates: Iterable[Candidate]) -> None:
        self._held += candidates
        if len(self._held) > 2 * self._most + _SPARE:
            self._held = self.best(self._most)
            self.worst = self._held[-1].rank if len(self._held) == self._most else _LAST

    def best(self, count: int, besides: Sequence[Bag] = ()) -> list[Candidate]:
        """Smallest margin first. None is like another, or like one of `besides`."""
        ranked = sorted(self._held, key=lambda one: one.rank)
        by_message = _presence([*besides, *(one.bag for one in ranked)])
        by_feature, sizes = by_message.T.tocsr(), np.diff(by_message.indptr)
        is_covered = np.zeros(len(sizes), bool)
        chosen: list[Candidate] = []
        keys: set[bytes | None] = set()
        for at in range(len(sizes)):
            if len(chosen) >= count:
                break
            if at >= len(besides):
                one = ranked[at - len(besides)]
                if is_covered[at] or (one.key is not None and one.key in keys):
                    continue
                chosen.append(one)
                keys.add(one.key)
            own = by_message.indices[by_message.indptr[at] : by_message.indptr[at + 1]]
            shared = np.bincount(by_feature[own].indices, minlength=len(sizes))
            is_covered |= shared >= ALIKE * (sizes + len(own) - shared)
        return chosen


def features(bag: Bag) -> list[bytes]:
    """Its words and categories, its counted keys, and each number with the name of its field."""
    numbers = (f"{name} {value}".encode() for name, value in sorted((bag.numeric or {}).items()))
    return [*bag.keys.split(), *sorted(bag.counts or ()), *numbers]


def _presence(bags: Sequence[Bag]) -> sparse.csr_array:
    """Shape (bags, features)."""
    numbers: dict[bytes, int] = {}
    columns, ends = [], [0]
    for bag in bags:
        columns += [numbers.setdefault(feature, len(numbers)) for feature in set(features(bag))]
        ends.append(len(columns))
    return sparse.csr_array((np.ones(len(columns), bool), columns, ends), (len(bags), len(numbers) + 1))
