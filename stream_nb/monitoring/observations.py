"""What the traffic window takes from a tagged batch."""

from itertools import chain
from typing import TYPE_CHECKING

from stream_nb.core.records import label_text
from stream_nb.monitoring.backlog import MOST_COUNTS
from stream_nb.monitoring.drift_windows import Answer
from stream_nb.monitoring.window import Observation

if TYPE_CHECKING:
    from stream_nb.scoring.tagged import Tagged

LONGEST_WORD = 100


def messages(tagged: "Tagged", start: int = 0) -> list[Observation]:
    """The messages from `start` on that were given a class."""
    rows = zip(
        tagged.labels[start:],
        tagged.tokens[start:].tolist(),
        tagged.unknown[start:].tolist(),
        strict=True,
    )
    return [(label_text(label), tokens, unknown) for label, tokens, unknown in rows if label is not None]


def new_words(tagged: "Tagged") -> dict[str, int]:
    """The commonest unknown words. Blobs tell nothing, and would swell the stored note."""
    commonest = tagged.new_words(MOST_COUNTS).most_common(MOST_COUNTS // 10)
    return {word: count for word, count in commonest if len(word) <= LONGEST_WORD}


def answers(tagged: "Tagged", start: int = 0) -> list[Answer]:
    """Those of `messages`. Confidences are rounded, since they are stored as text."""
    confidences = list(chain.from_iterable(part.ranking.confidences() for part in tagged.parts))
    rows = zip(tagged.labels[start:], tagged.statuses[start:], confidences[start:], strict=True)
    return [(status, round(confidence or 0, 4)) for label, status, confidence in rows if label is not None]
