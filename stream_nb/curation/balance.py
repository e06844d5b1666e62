"""Giving all classes the size of the largest, or of the smallest."""

from collections.abc import Mapping
from fractions import Fraction

from stream_nb.model.ledger import Labelling
from stream_nb.records import label_text

BALANCES = ("over", "under")


class Balancer:
    """Says how many times each record counts, spreading the copies evenly over its class.

    >>> records = [Labelling(label, 0) for label in "aabbbbb"]
    >>> [list(map(Balancer({"a": 2, "b": 5}, way), records)) for way in BALANCES]
    [[2, 3, 1, 1, 1, 1, 1], [1, 1, 0, 1, 0, 1, 0]]
    """

    def __init__(self, sizes: Mapping[str, int], way: str) -> None:
        goal = (max if way == "over" else min)(sizes.values(), default=1)
        self._ratios = {label: Fraction(goal, size) for label, size in sizes.items()}
        self._owed: dict[str, Fraction] = {}
        self._least = int(way == "over")

    def __call__(self, labelling: Labelling) -> int:
        assert labelling.label is not None
        label, weight = label_text(labelling.label), labelling.weight
        owed = self._owed.get(label, 0) + weight * self._ratios.get(label, Fraction(1))
        copies = max(self._least, round(owed / weight))
        self._owed[label] = owed - copies * weight
        return copies
