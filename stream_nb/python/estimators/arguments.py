"""Estimators' arguments that a model cannot take as they are: counts, weights and a URL with a password."""

import re
import warnings
from typing import Any

import numpy as np

from stream_nb.core.errors import InvalidSetting, WrongValue
from stream_nb.formats.values import MAX_COUNT, MAX_WEIGHT
from stream_nb.maths.bayes.counts import Integers

_NOISE = 1e-9  # a float that is this little above a whole number stands for that number


class Address(str):
    """A store's URL. Both libraries print an estimator's parameters, so this prints without its secrets.

    >>> url = Address("redis://ann:secret@host:6379/0?sentinel_password=other")
    >>> url, f"{url}", "secret" in url
    ('redis://***@host:6379/0?***', 'redis://***@host:6379/0?***', True)
    """

    def __str__(self) -> str:
        if self.strip().lower().startswith("sqlite:"):
            return self[:]
        return re.sub(r"(?s)\?.*", "?***", re.sub(r"(?s)^(\s*[\w+]+://)?.*@", r"\1***@", self[:]))

    def __repr__(self) -> str:
        return repr(str(self))

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)


class HidesPassword:
    """Keeps the attribute `store` as an `Address`, however it is set."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, Address(value) if name == "store" and type(value) is str else value)


def whole_counts(numbers: Any, warning: type[Warning] = UserWarning) -> Integers:
    """A model holds whole counts. Rounding up leaves of a TF-IDF weight that its word is present."""
    values = np.asarray(numbers, float)
    if not ((values >= 0) & (values <= MAX_COUNT)).all():
        raise InvalidSetting(f"A count must be from 0 to {MAX_COUNT:,}. Name measurements in numeric_field.")
    counts = np.ceil(values - _NOISE)
    if (counts - values > _NOISE).any():
        warnings.warn(
            "StreamNBClassifier takes whole counts, so fractions were rounded up. Give it texts or raw "
            "counts in place of TF-IDF weights, and name measurements in numeric_field.",
            warning,
            stacklevel=2,
        )
    return np.asarray(counts, np.int64)


def whole_weights(name: str, weights: Any) -> Integers:
    """
    >>> whole_weights("w", [2.0, 0.5])
    Traceback (most recent call last):
    stream_nb.core.errors.WrongValue: w takes whole numbers from 0 to 1,000, not 0.5.
    """
    values = np.asarray(weights, float)
    is_wrong = ~((values >= 0) & (values <= MAX_WEIGHT) & (values == np.round(values)))
    if is_wrong.any():
        raise WrongValue(name, f"whole numbers from 0 to {MAX_WEIGHT:,}, not {values[is_wrong][0]:g}")
    return values.astype(np.int64)
