"""Numeric fields: exact sums that can be unlearned, and the Gaussian likelihood.

A float is a whole number of very small units. Cut into limbs at fixed binary places, it can be added to plain
integer counters and taken off again without any rounding, whatever the size of the other values.
"""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

import numpy as np

from stream_nb.maths.bayes.counts import Floats, Moments

LIMB_BITS = 24  # leaves a 64-bit counter room for records that weigh 2**39 in all
_SMOOTHING = 1e-9
_WORST = 1e290  # keeps the score of an absurd value finite


def limbs(value: float, power: int) -> Iterator[tuple[int, int]]:
    """`value ** power` as (place, limb), to be summed as limb * 2 ** (LIMB_BITS * place).

    >>> list(limbs(-1.5, 1))
    [(-1, -8388608), (0, -1)]
    """
    numerator, denominator = value.as_integer_ratio()
    numerator, fraction_bits = numerator**power, (denominator.bit_length() - 1) * power
    place = -fraction_bits // LIMB_BITS
    sign, rest = (-1 if numerator < 0 else 1), abs(numerator) << (-place * LIMB_BITS - fraction_bits)
    while rest:
        if limb := rest & (2**LIMB_BITS - 1):
            yield place, sign * limb
        place, rest = place + 1, rest >> LIMB_BITS


def exact_sum(limb_sums: Mapping[int, int]) -> Fraction:
    lowest = min(0, *limb_sums, 0)
    units = sum(limb << (LIMB_BITS * (place - lowest)) for place, limb in limb_sums.items())
    return Fraction(units, 1 << (-LIMB_BITS * lowest))


def moments(counts: Sequence[int], sums: Sequence[Fraction], squares: Sequence[Fraction]) -> Moments:
    """Per class, from exact sums. Rounding comes last, so a large mean does not swallow a small spread.

    Raises `ValueError` on sums that no numbers have, as those of a damaged store can be.
    """

    def variance(count: int, total: Fraction, square: Fraction) -> float:
        if count < 0 or square * count < total * total:
            raise ValueError("A variance below zero")
        return float((square - total * total / count) / count) if count else 0.0

    return Moments(
        np.array(counts, float),
        np.array([float(total / count) if count else 0.0 for count, total in zip(counts, sums, strict=True)]),
        np.array(list(map(variance, counts, sums, squares))),
        variance(sum(counts), sum(sums, Fraction()), sum(squares, Fraction())),
    )


def usable(fields: Mapping[str, Moments]) -> tuple[dict[str, Moments], float]:
    """The fields that count, and what is added to each variance.

    A field counts once every class has it, unless it has only ever had one value.
    """
    floor = max(_SMOOTHING * max((field.pooled for field in fields.values()), default=0.0), 1e-300)
    return {name: field for name, field in fields.items() if field.count.all() and field.pooled}, floor


def log_density(values: Floats, mean: Floats, variance: Floats) -> Floats:
    """For values of shape (records,), shape (records, classes), up to a constant per record. NaN gives 0."""
    with np.errstate(over="ignore"):
        distance = np.minimum((values[:, None] - mean) ** 2 / variance, _WORST)
    density = -0.5 * (distance + np.log(variance))
    # Taking the best class off first keeps one far-off value from drowning the other features in rounding.
    return np.asarray(np.nan_to_num(density - density.max(axis=1, keepdims=True)))
