"""What a model keeps to tell which of its answers are `ok`."""

from typing import Literal

import msgspec

Source = Literal["held_out", "validation", "sample"]


class Thresholds(msgspec.Struct, frozen=True, kw_only=True):
    """What some `records` call for. A threshold of None lets no answer through."""

    source: Source
    records: int
    threshold: float | None
    by_class: dict[int, float | None] = {}  # by class id, for those that need a stricter one
    expected_precision: float | None = None
    share_answered: float = 0.0


class Decisions(msgspec.Struct, frozen=True, kw_only=True):
    """They hold for the settings and the tuning that `terms` is a digest of."""

    terms: str
    tuned: Thresholds | None = None  # from held-out or validation records
    sampled: Thresholds | None = None  # from labels on the random sample of served messages
    familiar_from: float | None = None  # the least familiarity that passes

    @property
    def thresholds(self) -> Thresholds | None:
        return self.sampled or self.tuned


class Validation(msgspec.Struct, frozen=True, kw_only=True):
    """A result of `tune --validation`, for the scoring settings that `scale` is a digest of."""

    scale: str
    at: int  # in epoch microseconds
    records: int
    sharpness: float  # what scores are multiplied by, after the tuning's own calibration
    until_changes: int  # the count of changes from which a refit drops it
