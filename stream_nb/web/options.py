"""What `serve` is told."""

from typing import Self

import msgspec

from stream_nb.core.settings import (
    FEATURE_OPTIONS,
    FEEDBACK_OPTIONS,
    SCORING_OPTIONS,
    ModelOptions,
    RawOptions,
    given,
)
from stream_nb.monitoring import DriftOptions
from stream_nb.web import MAX_REQUEST_BYTES, MAX_REQUEST_RECORDS


class ServerOptions(msgspec.Struct, frozen=True, kw_only=True):
    model: ModelOptions = ModelOptions()
    drift: DriftOptions = DriftOptions()
    max_request_bytes: int = MAX_REQUEST_BYTES
    max_request_records: int = MAX_REQUEST_RECORDS

    @classmethod
    def of(cls, options: RawOptions) -> Self:
        return cls(
            model=ModelOptions.of(options, stored=FEATURE_OPTIONS + FEEDBACK_OPTIONS, own=SCORING_OPTIONS),
            drift=DriftOptions.of(options),
            **given(options, ("max_request_bytes", "max_request_records")),
        )
