"""Calibrating a variant, and choosing the one that then does best.

Naive Bayes is too sure of itself, and more so the longer the text. Dividing by T * length^g mends that.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from stream_nb.maths.bayes.counts import Flags, Floats, Integers, Variant

ALPHAS = (1.0, 0.3, 0.1, 0.03, 0.01)
_WORST_GAP = 1e4  # one absurd numeric value must not set the temperature for all
_LOG_TEMPERATURES = (-6.0, 9.0)


class Fit(NamedTuple):
    temperature: float
    exponent: float
    log_loss: float
    squared_errors: Floats  # per record, summed over classes


def calibrate(joint: Floats, length: Floats, classes: Integers, start: Fit | None = None) -> Fit:
    """The temperature and exponent (0 to 1) with the least log loss. `joint` is (records, classes)."""
    # Classes run down the rows here, since NumPy is slow to sum over a short last axis.
    gaps = np.ascontiguousarray(joint.T)
    gaps = np.maximum(gaps - gaps.max(axis=0), -_WORST_GAP)
    true = gaps[classes, np.arange(len(classes))]
    # A sample without mistakes would drive the temperature to 0, so allow for one that has not been seen.
    target = true + (gaps.mean(axis=0) - true) / (len(classes) + 2)
    design = np.stack([np.ones(len(classes)), np.log(np.maximum(length, 1))])
    low, high = np.array([_LOG_TEMPERATURES, (0.0, 1.0)]).T

    def evaluate(point: Floats) -> tuple[float, Floats, Floats, Floats]:
        scale = np.exp(-point @ design)
        odds = np.exp(np.maximum(gaps * scale, -50))
        total = odds.sum(axis=0)
        return float((np.log(total) - target * scale).sum()), scale, odds, total

    point = np.array([np.log(start.temperature), start.exponent]) if start else np.array([0.0, 0.5])
    loss, scale, odds, total = evaluate(point)
    for _ in range(50):  # Fisher scoring, halving each step until it helps
        weighted = odds * gaps
        mean = weighted.sum(axis=0) / total
        spread = (weighted * gaps).sum(axis=0) / total - mean**2
        gradient = design @ (scale * (target - mean))
        free = ~(((point <= low) & (gradient > 0)) | ((point >= high) & (gradient < 0)))
        information = (design[free] * spread * scale**2) @ design[free].T + 1e-3 * np.eye(free.sum())
        step = np.zeros(2)
        step[free] = -np.linalg.solve(information, gradient[free])
        step /= max(1.0, np.abs(step).max())
        if -gradient @ step < 0.1:
            break
        for _ in range(12):
            tried = evaluate(candidate := np.clip(point + step, low, high))
            if tried[0] < loss:
                break
            step /= 2
        else:
            break
        point, (loss, scale, odds, total) = candidate, tried
    log_loss = float((np.log(total) - true * scale).sum() / max(len(classes), 1))
    squared_errors = (odds**2).sum(axis=0) / total**2 - 2 * np.exp(true * scale) / total + 1
    return Fit(float(np.exp(point[0])), float(point[1]), log_loss, squared_errors)


class Trial(NamedTuple):
    """Arrays have one entry per record with a known feature."""

    variant: Variant  # with its calibration
    hits: Flags
    fit: Fit

    @property
    def loss(self) -> float:
        """The Brier score. Steadier than accuracy, and less ruled by a few wrong labels than log loss."""
        return float(self.fit.squared_errors.sum() / max(len(self.hits), 1))

    def beats(self, other: "Trial", standard_errors: float) -> bool:
        """By so many standard errors of the gain in Brier score, compared record by record."""
        return clearly_lower(self.fit.squared_errors, other.fit.squared_errors, standard_errors)


def clearly_lower(losses: Floats, others: Floats, standard_errors: float) -> bool:
    gains = others - losses
    return bool(gains.mean() > standard_errors * gains.std() / np.sqrt(len(gains)))


class Search:
    """Chooses a variant by its calibrated leave-one-out scores."""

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
