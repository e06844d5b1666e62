"""What the parts of a message are worth, as the held-out records show it."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from stream_nb.maths.bayes.calibration import clearly_lower
from stream_nb.maths.bayes.counts import Floats, Integers
from stream_nb.maths.weighing import Pieces, Worth
from stream_nb.text.parts import Kind

# What is tried in place of the defaults, for each thing that a record may have. Its own text comes last,
# since what counts as that depends on the others.
_CHOICES: dict[str, list[dict[str, float]]] = {
    "quote": [{"quote": 0.4}, {"quote": 1.0}],
    "shared": [{"shared": 0.2}, {"shared": 1.0}],
    "headers": [{"headers": 0.1}, {"headers": 1.0}],
    "subject": [{"subject": 0.1}, {"subject": 2.0}],
    "signature": [{"signature": 0.02}, {"signature": 0.5}],
    "text": [{"focus": 0.15}, {"focus": 0.4, "fading": 0.6}, {"focus": 0.0, "fading": 0.0}],
}
_LEAST = 50  # held-out records with such a part. A footer that ten records of one class had proves nothing
_LEAST_SHARE = 0.1  # likewise, of all held-out records
_CLEARLY = 2  # standard errors of the gain in Brier score, record by record


def choose_worth(
    usual: Worth, pieces: Pieces | None, places: Integers, errors_under: Callable[[Worth], Floats]
) -> Worth:
    """Each default gives way to the best choice that is clearly better, by the records' squared errors.

    The defaults also guard against footers and padding that the model has yet to meet, and which held-out
    records therefore cannot speak for. `places` are those records among the pieces' bags.
    """
    if not (names := _found_in(pieces, places) if pieces else []):
        return usual
    worth, least = usual, errors_under(usual)
    for name in names:
        before, to_beat = worth, least
        for choice in _CHOICES[name]:
            errors = errors_under(tried := replace(before, **choice))
            if errors.sum() < least.sum() and clearly_lower(errors, to_beat, _CLEARLY):
                worth, least = tried, errors
    return worth


def _found_in(pieces: Pieces, places: Integers) -> list[str]:
    """Those of `_CHOICES` that enough held-out records can speak for."""
    is_one_of_several = np.diff(pieces.bags, prepend=-1) == 0
    is_judged = is_one_of_several & (pieces.kinds == Kind.TEXT) & (pieces.sharing == 0)
    marks = {kind.name.lower(): pieces.kinds == kind for kind in Kind}
    marks |= {"text": is_judged, "shared": pieces.sharing > 0}
    least = max(_LEAST, _LEAST_SHARE * len(places))
    return [name for name in _CHOICES if np.isin(places, pieces.bags[marks[name]]).sum() >= least]
