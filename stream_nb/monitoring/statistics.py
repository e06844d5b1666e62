"""The drift tests, as pure functions from two samples to scores; and which unknown words have risen."""

import math
from collections.abc import Mapping

import msgspec
import numpy as np
import scipy
from numpy.typing import ArrayLike

from stream_nb.maths.bayes.counts import Floats, Integers

# The chance that one look at unchanged traffic is significant, for each message in the window, shared out
# between the tests. So a small window, which is looked at more often, needs more evidence. With five to ten
# looks that count in each window, that is under one false alarm in a million messages. Most of it goes to a
# class that grows, as in a spam wave.
ALPHA_CLASS_RISE = 8e-8
ALPHA_CLASS_FALL = 1e-8
ALPHA_MIX = 1e-8
ALPHA_RATE = 1e-8
ALPHA_ERROR = 1e-7  # for each label; they are far fewer than the messages

# Against a reference with hardly any unknown words, a negligible rise is many standard deviations.
LEAST_OOV_RISE = 0.01

_LOOSEST = 0.002

MIX = "mix"
MESSAGES = ""  # among the counts of labels that may come together, that of the messages
RISE = "rise"
KEPT_WORDS = 200
_CLEARLY = 3  # standard errors by which a word's share must exceed its usual one


class Moments(msgspec.Struct, frozen=True):
    """Enough of a sample to give its mean and variance."""

    count: int = 0
    total: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, values: list[float]) -> "Moments":
        return cls(len(values), math.fsum(values), math.fsum(value * value for value in values))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.count + other.count, self.total + other.total, self.squares + other.squares)

    @property
    def mean(self) -> float:
        return self.total / self.count

    @property
    def variance(self) -> float:
        return max(self.squares / self.count - self.mean**2, 1e-12)


def messages_in(counts: Mapping[str, int]) -> int:
    return counts.get(MESSAGES) or sum(counts.values())


def class_scores(reference: Mapping[str, int], window: Mapping[str, int], effect: float) -> dict[str, float]:
    """Scores for each class rising ("+label") and falling ("-label"), and for the mix as a whole.

    The tests of single classes catch a rare class that grows. The test of the mix catches many classes that
    each move a little.

    >>> scores = class_scores({"ham": 4950, "spam": 50}, {"ham": 475, "spam": 25}, effect=0.15)
    >>> scores["+spam"] > 1, scores["-spam"]
    (True, 0.0)
    """
    labels, overlap = sorted({*reference, *window} - {MESSAGES}), MESSAGES in window
    if len(labels) < 2 - overlap:
        return {MIX: 0.0}
    before = np.array([reference.get(label, 0) for label in labels])
    now = np.array([window.get(label, 0) for label in labels])
    m, n = messages_in(reference), messages_in(window)
    z, h = _shares(before, m, now, n)
    rises = _score(z, n * ALPHA_CLASS_RISE / len(labels), h / effect)
    falls = _score(-z, n * ALPHA_CLASS_FALL / len(labels), -h / effect)

    # Pearson's statistic, built from exact tails so that a rare class cannot inflate it. What exceeds its
    # expectation estimates Cohen's w, of which twice as much is asked because every class adds to it.
    chi_square = float(np.sum(z**2 * (1 - (before + now) / (m + n))))
    freedom = len(labels) - 1
    w = math.sqrt(max(chi_square - freedom, 0) * (1 / m + 1 / n))
    # Labels that come together would count several times.
    mix = (
        0
        if overlap
        else _score(_z(scipy.special.chdtrc(freedom, chi_square)), n * ALPHA_MIX, w / (2 * effect))
    )
    return {
        MIX: float(mix),
        **{f"+{label}": score for label, score in zip(labels, rises.tolist(), strict=True)},
        **{f"-{label}": score for label, score in zip(labels, falls.tolist(), strict=True)},
    }


def oov_score(reference: Moments, window: Moments, effect: float) -> float:
    """Score for a rise in the mean of the messages' own OOV rates. A fall only means that the model learned.

    The window is never credited with less variance than the reference: rates are skewed, and a small window
    that happens to lack the outliers would otherwise look more certain than it is.
    """
    rise = window.mean - reference.mean
    spread = max(window.variance, reference.variance)
    z = rise / math.sqrt(spread / window.count + reference.variance / reference.count)
    d = rise / math.sqrt((window.variance + reference.variance) / 2)
    return float(_score(z, window.count * ALPHA_RATE, min(d / effect, rise / LEAST_OOV_RISE)))


def error_score(errors_before: int, before: int, errors_now: int, now: int, effect: float) -> float:
    """Score for a rise in the share of wrong predictions.

    >>> error_score(100, 1000, 100, 500, effect=0.15) > 1, error_score(100, 1000, 0, 500, effect=0.15)
    (True, 0.0)
    """
    z, h = _shares(np.array([errors_before]), before, np.array([errors_now]), now)
    return float(_score(z, now * ALPHA_ERROR, h / effect)[0])


def mean(total: float, count: int) -> float | None:
    return total / count if count else None


def share_interval(hits: int, count: int) -> list[float] | None:
    """Wilson's 95% interval of a share.

    >>> [round(end, 3) for end in share_interval(438, 500)], share_interval(0, 0)
    ([0.844, 0.902], None)
    """
    if not count:
        return None
    z = float(_z(0.025))
    middle, reach = hits + z**2 / 2, z * math.sqrt(hits * (count - hits) / count + z**2 / 4)
    return [max((middle - reach) / (count + z**2), 0.0), min((middle + reach) / (count + z**2), 1.0)]


def share_at_most(hits: int, count: int) -> float | None:
    """The exact upper bound of a share, at 99% confidence. Above it, so few hits have under a 1% chance.

    >>> round(share_at_most(450, 500), 3), share_at_most(3, 3), share_at_most(0, 0)
    (0.929, 1.0, None)
    """
    if not count:
        return None
    return float(scipy.special.betaincinv(hits + 1, count - hits, 0.99)) if hits < count else 1.0


def _shares(before: Integers, m: int, now: Integers, n: int) -> tuple[Floats, Floats]:
    """The z statistic and Cohen's h of each share's change from before/m to now/n, shape (shares,) each.

    With no change, each occurrence of an event fell into the window with chance n/(m+n). The binomial mid-p
    of that holds down to single occurrences. It is taken for the rarer of the event and its opposite, and
    corrected for drawing without replacement.
    """
    common = 2 * (before + now) > m + n
    seen = np.where(common, n - now, now)
    both = np.where(common, m + n - before - now, before + now)
    chance = n / (m + n)
    fewer = np.maximum(seen - 1, 0)
    above = (
        scipy.special.bdtrc(seen, both, chance)
        + np.where(seen > 0, scipy.special.bdtrc(fewer, both, chance), 1)
    ) / 2
    below = (
        scipy.special.bdtr(seen, both, chance)
        + np.where(seen > 0, scipy.special.bdtr(fewer, both, chance), 0)
    ) / 2
    z = np.where(above < below, _z(above), -_z(below)) / np.sqrt(1 - both / (m + n))
    h = 2 * (np.arcsin(np.sqrt(now / n)) - np.arcsin(np.sqrt(before / m)))
    return np.where(common, -z, z), h


def _z(tail: ArrayLike) -> Floats:
    return np.asarray(-scipy.special.ndtri(np.clip(tail, 1e-300, 1 - 1e-16)))


def _score(z: Floats | float, alpha: float, effect: Floats | float) -> Floats:
    # Adding zero turns -0.0 into 0.0.
    return np.asarray(np.maximum(np.minimum(z / _z(min(alpha, _LOOSEST)), effect), 0) + 0.0)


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
