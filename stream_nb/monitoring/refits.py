"""Telling a change in the model's answers from a change in the traffic, by asking the new model again."""

import math
from collections import Counter, deque
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

import msgspec
from xxhash import xxh3_64_hexdigest

from stream_nb.core.errors import StreamNBError
from stream_nb.core.records import Label, label_text
from stream_nb.model.meta import Meta
from stream_nb.monitoring.drift_windows import Refit
from stream_nb.text.bags import Bag, Bags

if TYPE_CHECKING:
    from stream_nb.scoring.scorer import Scorer
    from stream_nb.scoring.tagged import Tagged

_KEPT = 2000  # messages; they stay in this process's memory
_PER_BATCH = 500
_LONGEST = 20_000  # bytes of a kept message's features
_CLEARLY = 3  # standard errors by which a class's gains must differ from its losses


class RefitWatch:
    def __init__(self) -> None:
        self._recent = deque[tuple[Bag, Label]](maxlen=_KEPT)
        self._meta: Meta | None = None

    def look(self, tagged: "Tagged", scorer: "Scorer") -> Refit | None:
        """Call with each batch. The first after a refit gives what that did to the answers, if much."""
        refit, old, model = None, self._meta, scorer.model
        self._meta = model.meta if model else None
        if old and model and old is not model.meta and old.tuning != model.meta.tuning:
            recent, self._recent = list(self._recent), deque(maxlen=_KEPT)
            with suppress(StreamNBError):
                again = scorer.guess(Bags.of(bag for bag, _ in recent))
                pairs = zip((model.resolve(label) for _, label in recent), again, strict=True)
                if shifts := _shifts([(a, b) for a, b in pairs if b is not None]):
                    refit = Refit(xxh3_64_hexdigest(msgspec.json.encode(model.meta.tuning)), shifts)
        for bag, label in islice(zip(tagged.bags(), tagged.labels, strict=False), _PER_BATCH):
            if label is not None and len(bag.keys) <= _LONGEST:
                self._recent.append((bag, label))
        return refit


def _shifts(answers: list[tuple[Label, Label]]) -> dict[str, float]:
    """Each class's change of share from the first answers to the second. Empty unless one clearly moved.

    >>> _shifts([("a", "b")] * 20 + [("a", "a")] * 80), _shifts([("a", "b")] * 2 + [("a", "a")] * 8)
    ({'a': -0.2, 'b': 0.2}, {})
    """
    changed = [(label_text(old), label_text(new)) for old, new in answers if old != new]
    lost, gained = Counter(old for old, _ in changed), Counter(new for _, new in changed)
    net = {label: gained[label] - lost[label] for label in sorted(lost | gained)}
    if any(abs(net[label]) > _CLEARLY * math.sqrt(gained[label] + lost[label]) for label in net):
        return {label: change / len(answers) for label, change in net.items()}
    return {}
