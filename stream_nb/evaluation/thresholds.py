"""What each confidence threshold would answer, and how well, in memory that does not grow."""

from bisect import bisect_right
from collections import Counter
from typing import NamedTuple

# Finer towards 1, where the confidences of Naive Bayes crowd.
_STEPS = (
    *(n / 100 for n in range(99)),
    *(round(1 - n / 10**digits, digits) for digits in range(3, 7) for n in range(10, 1, -1)),
    0.999999,
)


class Point(NamedTuple):
    """`answered` records have at least the `threshold` confidence, and make up `share` of all."""

    threshold: float
    answered: int
    share: float
    precision: float


class Thresholds:
    """
    >>> thresholds = Thresholds()
    >>> for confidence, hit in (0.995, True), (0.8, True), (0.615, False):
    ...     thresholds.add(confidence, hit)
    >>> thresholds.reaching(0.9, documents=4)
    Point(threshold=0.62, answered=2, share=0.5, precision=1.0)
    """

    def __init__(self) -> None:
        self._counts = Counter[tuple[int, bool]]()

    def add(self, confidence: float, hit: bool) -> None:
        self._counts[bisect_right(_STEPS, confidence) - 1, hit] += 1

    def points(self, documents: int) -> list[Point]:
        """From the lowest threshold up, for as long as something is answered."""
        points, answered, hits = [], 0, 0
        for step in reversed(range(len(_STEPS))):
            hits += self._counts[step, True]
            answered += self._counts[step, True] + self._counts[step, False]
            if answered:
                points.append(Point(_STEPS[step], answered, answered / documents, hits / answered))
        return points[::-1]

    def reaching(self, precision: float, documents: int) -> Point | None:
        """The lowest threshold with that precision, which is the one that answers most."""
        return next((point for point in self.points(documents) if point.precision >= precision), None)
