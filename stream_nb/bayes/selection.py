"""Choosing a variant by its leave-one-out scores."""

from typing import NamedTuple

import msgspec

from stream_nb.bayes.calibration import calibrate
from stream_nb.bayes.counts import Flags, Floats, Integers, Variant
from stream_nb.bayes.leave_one_out import LeaveOneOut

ALPHAS = (1.0, 0.3, 0.1, 0.03, 0.01)


class Trial(NamedTuple):
    variant: Variant  # with its calibration
    hits: Flags
    losses: Floats


def try_variants(sample: LeaveOneOut, classes: Integers, variants: list[Variant]) -> list[Trial]:
    trials, fit = [], None
    for variant in variants:
        joint, length = sample.score(variant)
        informed = length > 0
        fit = calibrate(joint[informed], length[informed], classes[informed], fit)
        calibrated = msgspec.structs.replace(variant, temperature=fit.temperature, exponent=fit.exponent)
        trials.append(Trial(calibrated, (joint.argmax(axis=1) == classes)[informed], fit.losses))
    return trials


def choose(trials: list[Trial], incumbent: Variant | None) -> tuple[Trial, Trial]:
    best = min(trials, key=lambda trial: trial.losses.mean())
    return best, best
