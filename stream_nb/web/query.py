"""The query parameters of /tag. FastAPI would spend half of its time per request on reading them."""

from functools import lru_cache
from typing import Annotated

import msgspec
from msgspec import Meta
from starlette.datastructures import QueryParams

from stream_nb.web.replies import Refusal


class TagQuery(msgspec.Struct, frozen=True):
    top: Annotated[
        Annotated[int, Meta(ge=1)] | None, Meta(description="Give only the likeliest classes.")
    ] = None
    explain: Annotated[bool, Meta(description="Add `explanation`.")] = False
    highlight: Annotated[bool, Meta(description="Add `explanation` and `highlights`; one record only.")] = (
        False
    )
    keep_input: Annotated[bool, Meta(description="Add the record as `input`.")] = False
    preview: Annotated[bool, Meta(description="Leave out of drift, metrics and awaited labels.")] = False

    @staticmethod
    @lru_cache(maxsize=64)  # clients send the same few over and over
    def of(query: bytes) -> "TagQuery":
        try:
            return msgspec.convert(dict(QueryParams(query)), TagQuery, strict=False)
        except msgspec.ValidationError as error:
            name = str(error).rpartition("$.")[2].rstrip("`")
            expected = "a whole number above 0" if name == "top" else "true or false"
            raise Refusal(422, "invalid_parameter", f"{name} takes {expected}.", name) from None
