"""Choosing a variant by its leave-one-out scores."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from stream_nb.maths.bayes.calibration import Fit, calibrate
from stream_nb.maths.bayes.counts import Flags, Floats, Integers, Variant

ALPHAS = (1.0, 0.3, 0.1, 0.03, 0.01)


class Trial(NamedTuple):
    """Arrays have one entry per record with a known feature."""

    variant: Variant  # with its calibration
    hits: Flags
    fit: Fit

    @property
    def loss(self) -> float:
        """The Brier score. Steadier than accuracy, and less ruled by a few wrong labels than log loss."""
        return float(self.fit.squared_errors.sum() / max(len(self.hits), 1))


class Search:
    def __init__(self, score: Callable[[Variant], tuple[Floats, Floats]], classes: Integers) -> None:
        self.trials: dict[tuple[str, str, float], Trial] = {}
        self._score, self._classes = score, classes
        self._last: Fit | None = None

    def trial(self, variant: Variant) -> Trial:
        key = (variant.likelihood, variant.weighting, variant.alpha)
        if key not in self.trials:
            joint, length = self._score(variant)
            joint, classes = joint[length > 0], self._classes[length > 0]
            self._last = fit = calibrate(joint, length[length > 0], classes, self._last)
            calibrated = msgspec.structs.replace(variant, temperature=fit.temperature, exponent=fit.exponent)
            self.trials[key] = Trial(calibrated, joint.argmax(axis=1) == classes, fit)
        return self.trials[key]

    def best(self, families: Sequence[Variant], alphas: Sequence[float]) -> Trial:
        """The loss has one valley in alpha, so each family walks downhill from where the last one stopped."""
        at = 0
        for family in families:
            for step in (1, -1):
                while 0 <= at + step < len(alphas):
                    here, there = (msgspec.structs.replace(family, alpha=alphas[i]) for i in (at, at + step))
                    if self.trial(here).loss <= self.trial(there).loss:
                        break
                    at += step
            self.trial(msgspec.structs.replace(family, alpha=alphas[at]))
        return min(self.trials.values(), key=lambda trial: trial.loss)
