"""What the routes for reviewing take and give."""

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from stream_nb.web.curation_schemas import MAX_LIMIT, Listed
from stream_nb.web.schemas import about

_Label = str | int | bool
_Limit = Annotated[int, Meta(ge=1, le=MAX_LIMIT, description="The most records to give.")]
_Interval = Annotated[list[float] | None, about("The 95% interval.")]
_REVIEWER = "Any name. The messages are kept from other reviewers for five minutes; asking again renews that."


class Suggest(Struct, forbid_unknown_fields=True):
    """How many messages, and for whom."""

    limit: _Limit = 20
    random_share: Annotated[float, Meta(ge=0, le=1, description="The share that is drawn at random.")] = 0.1
    reviewer: Annotated[str, Meta(min_length=1, max_length=200, description=_REVIEWER)] | UnsetType = UNSET
    release: Annotated[
        list[str | int], Meta(max_length=MAX_LIMIT, description="Ids that this reviewer skips for an hour.")
    ] = []


class Suggestion(Struct):
    """An awaiting message, and what the model says of it now. Further keys hold its fields."""

    id: Annotated[str, about("Send it to `learn` with a label.")]
    ts: Annotated[str, about("When it was tagged, in ISO 8601.")]
    meta: Annotated[dict[str, str], about("The values of the meta fields.")]
    suggested: Annotated[_Label | None, about("The likeliest class. Null while the model is untrained.")]
    confidence: Annotated[float | None, about("Its probability.")]
    probabilities: Annotated[dict[str, float], about("Of the five likeliest classes.")]
    random: Annotated[bool, about("Whether it is in the random sample.")]
    text: Annotated[str, about("Under `--keep-text`.")] | UnsetType = UNSET
    tokens: Annotated[list[str], about("Where there is no text.")] | UnsetType = UNSET


class Suggestions(Struct):
    """What to label next."""

    records: Annotated[list[Suggestion], about("The reviewer's own first, then by the smallest margin.")]
    waiting: Annotated[int, about("Messages without a person's label. Above 5,000 it is an estimate.")]


class AuditQuery(Struct, forbid_unknown_fields=True):
    limit: _Limit = 20


class Suspect(Listed, kw_only=True):
    """A record whose label is probably wrong."""

    suggested: Annotated[_Label, about("What the model would say had it never learned this record.")]
    confidence: Annotated[float, about("Its probability.")]


class Suspects(Struct):
    """The result of an audit."""

    records: Annotated[list[Suspect], about("The likeliest mistakes first.")]


class SampledOk(Struct):
    """The answers in the sample whose status was `ok`."""

    judged: Annotated[int, about("Those with a label.")]
    precision: Annotated[float | None, about("The share of them that was right.")]
    interval: _Interval
    share: Annotated[float | None, about("Their share of all that were judged.")]


class Sampled(Struct):
    """Live figures from the messages that `suggest` drew at random."""

    judged: Annotated[int, about("Those that a person has labelled.")]
    pending: Annotated[int, about("Those that have no label yet.")]
    accuracy: Annotated[float | None, about("The share of the judged whose served answer was right.")]
    interval: _Interval
    ok: Annotated[SampledOk, about("The same for `ok` answers.")]
