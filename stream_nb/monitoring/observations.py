"""What the traffic window takes from tagged batches, and what a refit has done to their answers."""

import math
from collections import Counter, deque
from contextlib import suppress
from itertools import chain, islice

import msgspec
from xxhash import xxh3_64_hexdigest

from stream_nb.core.errors import StreamNBError
from stream_nb.core.records import Labels, label_text, members
from stream_nb.model.meta import Meta
from stream_nb.monitoring.drift_windows import Answer, Observation, Refit, named
from stream_nb.monitoring.notes import MOST_COUNTS
from stream_nb.scoring.scorer import Scorer
from stream_nb.scoring.tagged import Tagged
from stream_nb.text.bags import Bag, Bags

LONGEST_WORD = 100
_WORDS = MOST_COUNTS // 10  # of one batch
_KEPT = 2000  # messages; they stay in this process's memory
_PER_BATCH = 500
_LONGEST = 20_000  # bytes of a kept message's features
_CLEARLY = 3  # standard errors by which a class's gains must differ from its losses


def messages(tagged: Tagged, start: int = 0) -> list[Observation]:
    """The messages from `start` on that were given a class."""
    rows = zip(
        tagged.answers[start:], tagged.tokens[start:].tolist(), tagged.unknown[start:].tolist(), strict=True
    )
    return [(named(label), tokens, unknown) for label, tokens, unknown in rows if label is not None]


def new_words(tagged: Tagged) -> Counter[str]:
    """The commonest unknown words. Blobs tell nothing, and would swell the stored note."""
    commonest = tagged.new_words(MOST_COUNTS if len(tagged.parts) > 1 else _WORDS).most_common(_WORDS)
    return Counter({word: count for word, count in commonest if len(word) <= LONGEST_WORD})


def answers(tagged: Tagged, start: int = 0) -> list[Answer]:
    """Those of `messages`. Confidences are rounded, since they are stored as text."""
    confidences = list(chain.from_iterable(part.ranking.confidences() for part in tagged.parts))
    rows = zip(tagged.labels[start:], tagged.statuses[start:], confidences[start:], strict=True)
    return [(status, round(confidence or 0, 4)) for label, status, confidence in rows if label is not None]


class RefitWatch:
    """Tells a change in the model's answers from a change in the traffic, by asking the new model again."""

    def __init__(self) -> None:
        self._recent = deque[tuple[Bag, Labels]](maxlen=_KEPT)
        self._meta: Meta | None = None

    def look(self, tagged: Tagged, scorer: Scorer) -> Refit | None:
        """Call with each batch. The first after a refit gives what that did to the answers, if much."""
        refit, old, model = None, self._meta, scorer.model
        self._meta = model.meta if model else None
        if old and model and old is not model.meta and old.tuning != model.meta.tuning:
            recent, self._recent = list(self._recent), deque(maxlen=_KEPT)
            with suppress(StreamNBError):
                again = scorer.guess_with_status(Bags.of(bag for bag, _ in recent))
                pairs = zip((model.resolve(label) for _, label in recent), again, strict=True)
                if shifts := _shifts([(a, b) for a, (b, _) in pairs if b is not None]):
                    refit = Refit(xxh3_64_hexdigest(msgspec.json.encode(model.meta.tuning)), shifts)
        for bag, label in islice(zip(tagged.bags(), tagged.answers, strict=False), _PER_BATCH):
            if label is not None and len(bag.keys) <= _LONGEST:
                self._recent.append((bag, label))
        return refit


def _shifts(answers: list[tuple[Labels, Labels]]) -> dict[str, float]:
    """Each class's change of share from the first answers to the second. Empty unless one clearly moved.

    >>> _shifts([("a", "b")] * 20 + [("a", "a")] * 80), _shifts([("a", "b")] * 2 + [("a", "a")] * 8)
    ({'a': -0.2, 'b': 0.2}, {})
    """
    pairs = [[set(map(label_text, members(side))) for side in pair] for pair in answers if pair[0] != pair[1]]
    lost = Counter(label for old, new in pairs for label in old - new)
    gained = Counter(label for old, new in pairs for label in new - old)
    net = {label: gained[label] - lost[label] for label in sorted(lost | gained)}
    if any(abs(net[label]) > _CLEARLY * math.sqrt(gained[label] + lost[label]) for label in net):
        return {label: change / len(answers) for label, change in net.items()}
    return {}
