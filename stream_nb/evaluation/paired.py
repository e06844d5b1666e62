"""Two models' hits on the same records, and how sure the difference between them is."""

import math
from collections import Counter
from statistics import NormalDist
from typing import Any

from stream_nb.core.records import Label, label_key, label_text

_Z = NormalDist().inv_cdf(0.975)


def interval(gained: int, lost: int, records: int) -> tuple[float, float]:
    """The 95% interval of a paired difference in accuracy, from the records that only one model gets right.

    This is Bonett and Price's adjusted Wald interval. Adding one to each count keeps it honest where they
    are small: two models that agree on 20 records may still differ by much.

    >>> [round(end, 3) for end in interval(0, 0, 20)]
    [-0.126, 0.126]
    """
    up, down = (gained + 1) / (records + 2), (lost + 1) / (records + 2)
    margin = _Z * math.sqrt((up + down - (up - down) ** 2) / (records + 2))
    return max(up - down - margin, -1.0), min(up - down + margin, 1.0)


class PairedHits:
    def __init__(self) -> None:
        self.documents = 0
        self._classes: dict[str, tuple[str, Counter[tuple[bool, bool]]]] = {}

    def add(self, truth: Label, first: bool, second: bool) -> None:
        self.documents += 1
        self._classes.setdefault(label_key(truth), (label_text(truth), Counter()))[1][first, second] += 1

    def summary(self) -> dict[str, Any]:
        """Each difference is the second model's figure less the first's. It takes at least one record."""
        whole = sum((hits for _, hits in self._classes.values()), Counter[tuple[bool, bool]]())
        ranked = sorted(self._classes.values(), key=lambda pair: (-abs(_difference(pair[1])), pair[0]))
        return {
            "documents": self.documents,
            "accuracy": _shares(whole),
            "difference": _difference(whole),
            "interval": list(interval(whole[False, True], whole[True, False], self.documents)),
            "classes": {
                name: {"support": hits.total(), "recall": _shares(hits), "difference": _difference(hits)}
                for name, hits in ranked
            },
        }


def _shares(hits: Counter[tuple[bool, bool]]) -> list[float]:
    return [(hits[True, True] + hits[alone]) / hits.total() for alone in ((True, False), (False, True))]


def _difference(hits: Counter[tuple[bool, bool]]) -> float:
    return (hits[False, True] - hits[True, False]) / hits.total()
