"""The query parameters of /tag. FastAPI would spend half of its time per request on reading them."""

from functools import lru_cache
from typing import Annotated

import msgspec
from msgspec import Meta
from starlette.datastructures import QueryParams

from stream_nb.option_values import MinConfidence, read_min_confidence
from stream_nb.web.replies import Refusal


class TagQuery(msgspec.Struct, frozen=True):
    top: Annotated[
        Annotated[int, Meta(ge=1)] | None, Meta(description="Give only the likeliest classes.")
    ] = None
    explain: Annotated[bool, Meta(description="Add `explanation`.")] = False
    highlight: Annotated[bool, Meta(description="Add `explanation` and `highlights`; one record only.")] = (
        False
    )
    highlight_features: Annotated[bool, Meta(description="Name the `features` of each highlight.")] = False
    keep_input: Annotated[bool, Meta(description="Add the record as `input`.")] = False
    preview: Annotated[bool, Meta(description="Leave out of drift, metrics and awaited labels.")] = False
    min_confidence: Annotated[
        str | None, Meta(description="In place of the model's: `0.9`, or `spam=0.99,ham=0.6`.")
    ] = None

    @property
    def thresholds(self) -> MinConfidence | None:
        return None if self.min_confidence is None else read_min_confidence(self.min_confidence)

    @staticmethod
    @lru_cache(maxsize=64)  # clients send the same few over and over
    def of(query: bytes) -> "TagQuery":
        try:
            read = msgspec.convert(dict(QueryParams(query)), TagQuery, strict=False)
            _ = read.thresholds
        except msgspec.ValidationError as error:
            name = str(error).rpartition("$.")[2].rstrip("`")
            wanted = "a whole number above 0" if name == "top" else "true or false"
            raise Refusal(422, "invalid_parameter", f"{name} takes {wanted}.", name) from None
        except ValueError as expected:
            raise Refusal(
                422, "invalid_parameter", f"min_confidence takes {expected}.", "min_confidence"
            ) from None
        return read
