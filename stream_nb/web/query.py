"""The query parameters of /tag. FastAPI would spend half of its time per request on reading them."""

from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from starlette.datastructures import QueryParams

from stream_nb.core.errors import WrongValue
from stream_nb.core.option_values import MinConfidence, read_min_confidence
from stream_nb.core.settings import RawOptions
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


class FieldsQuery(msgspec.Struct, frozen=True):
    """Where a request's records have their parts, and which to pass over. /learn takes these too."""

    text_field: Annotated[list[str], Meta(description="The text's path. Repeat it to join several.")] = []
    label_field: Annotated[str, Meta(description="The label's path.")] = "label"
    id_field: Annotated[str, Meta(description="The id's path.")] = "id"
    ts_field: Annotated[str, Meta(description="The time's path.")] = "ts"
    numeric_field: Annotated[list[str], Meta(description="A number to use as a feature.")] = []
    categorical_field: Annotated[list[str], Meta(description="A category to use as a feature.")] = []
    only: Annotated[list[str], Meta(description="`PATH=VALUE`: skip the records without this value.")] = []
    skip_unlabelled: Annotated[bool, Meta(description="Skip feedback that has no label.")] = False
    envelope: Annotated[str | None, Meta(description="`debezium`: the records are change events.")] = None

    @staticmethod
    def options(query: bytes) -> RawOptions:
        """As `InputFields.of` takes them."""
        given = QueryParams(query)
        lists = {"text_field", "numeric_field", "categorical_field", "only"}
        options: dict[str, Any] = {
            name: given.getlist(name) if name in lists else given[name]
            for name in FieldsQuery.__struct_fields__
            if name in given
        }
        try:
            read = msgspec.convert(options, FieldsQuery, strict=False)
        except msgspec.ValidationError:
            raise WrongValue("skip_unlabelled", "true or false") from None
        return {name: getattr(read, name) for name in options}
