"""Unknown words, each with the share of messages that have it. Pure."""

import math
from collections.abc import Mapping

KEPT_WORDS = 200
_CLEARLY = 3  # standard errors by which a word's share must exceed its usual one


def blended(
    old: Mapping[str, float], new: Mapping[str, float], weight: float, messages: int
) -> dict[str, float]:
    """The commonest words of so many messages, of which the share `weight` is new.

    >>> blended({"footer": 0.5, "typo": 0.005}, {"footer": 0.5, "scam": 0.2}, 0.5, 100)
    {'footer': 0.5, 'scam': 0.1}
    """
    shares = {word: share * (1 - weight) for word, share in old.items()}
    for word, share in new.items():
        shares[word] = shares.get(word, 0.0) + weight * share
    ranked = sorted(shares.items(), key=lambda pair: (-pair[1], pair[0]))[:KEPT_WORDS]
    # Under half a message, a word has most likely left them.
    return {word: share for word, share in ranked if share * messages >= 0.5}


def risen(recent: Mapping[str, float], messages: int, usual: Mapping[str, float], before: int) -> list[str]:
    """The words that are clearly commoner in the recent messages than in those before, by their rise.

    >>> risen({"footer": 0.35, "offer": 0.3, "scam": 0.2}, 500, {"footer": 0.33, "offer": 0.15}, 5000)
    ['scam', 'offer']
    """
    scarcity = 1 / max(messages, 1) + 1 / max(before, 1)
    rises = {}
    for word, share in recent.items():
        was = usual.get(word, 0.0)
        # A word in every message has no spread, but its share has rounding errors.
        if share - was > _CLEARLY * math.sqrt(max(was * (1 - was), 1e-12) * scarcity):
            rises[word] = share - was
    return sorted(rises, key=lambda word: (-rises[word], word))
