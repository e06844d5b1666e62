"""What the routes take and give. Requests are read into these types, and the API reference lists them.

A request that selects or changes something may have no other keys, and no nulls: a selector that was passed
over would select too much.
"""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal, TypeVar, cast

import msgspec
from msgspec import Meta, Struct

from stream_nb.core.errors import InvalidRecord, WrongValue
from stream_nb.core.option_values import MinConfidence, read_min_confidence, read_option
from stream_nb.core.options import Group, Option, declared
from stream_nb.core.records import Label, Status
from stream_nb.core.settings import InputFields, Settings
from stream_nb.formats.values import read_timestamp
from stream_nb.lifecycle.tokens import Role

REFERENCE = "#/components/schemas/{name}"
MAX_LIMIT = 1_000  # records in a reply
ABSENT: Any = msgspec.UNSET  # the default of a key that may be left out

_Request = TypeVar("_Request", bound=type[Struct])


def about(description: str, **constraints: Any) -> Meta:
    return Meta(description=description, **constraints)


def given_in(request: Struct) -> dict[str, Any]:
    return {name: value for name, value in msgspec.structs.asdict(request).items() if value is not ABSENT}


def _with_options(options: Iterable[Option]) -> Callable[[_Request], _Request]:
    """Adds a key for each option. Its value is as a user spells it, for the option's own reader to check."""

    def key(option: Option) -> tuple[str, Any, Any]:
        plain = option.type if option.type in (bool, int, float) else str
        kind: Any = tuple[str, ...] if option.repeatable else plain
        shape = f" Takes `{option.metavar}`." if option.metavar else ""
        repeats = " Repeatable." if option.repeatable else ""
        return option.name, Annotated[kind, about(option.help + shape + repeats)], ABSENT

    def extend(base: _Request) -> _Request:
        keys, namespace = list(map(key, options)), {"__doc__": base.__doc__}
        return cast(_Request, msgspec.defstruct(base.__name__, keys, bases=(base,), namespace=namespace))

    return extend


# What is kept with a label, and what it weighs, is for the server to say.
_FIELDS = [one for name, one in declared(InputFields).items() if name not in ("weight_field", "meta_field")]
_WHEN = "ISO 8601, or a duration ago such as `15m` or `7d`."
_REVIEWER = "Any name. The messages are kept from other reviewers for five minutes; asking again renews that."
_RECORDS = {"type": "array", "items": {"$ref": REFERENCE.format(name="Record")}}
_Labels = Label | list[Label]  # a list under --multi-label
_ByClass = dict[str, dict[str, Any]]
_By = Annotated[str, about("Labelled by this token's holder, or by a reviewer of this name.")]
_Since = Annotated[str, about(f"Labelled at or after this time: {_WHEN}")]
_Until = Annotated[str, about(f"Labelled before this time: {_WHEN}")]
_Contains = Annotated[str, about("A word or phrase in the record.")]
_Limit = Annotated[int, about("The most records to give.", ge=1, le=MAX_LIMIT)]
_Partial = Annotated[bool, about("Go on without records that have left the ledger, or that lack their text.")]
_Notices = Annotated[list[str], about("What a person should know about the result.")]
_Source = Annotated[Literal["human", "auto"], about("An automatic label never replaces a human one.")]
_Interval = Annotated[list[float] | None, about("The 95% interval.")]


@_with_options(_FIELDS)
class FieldsQuery(Struct, frozen=True):
    """Where a request's records have their parts, and which to pass over."""


class LearnQuery(FieldsQuery, frozen=True):
    seen: Annotated[
        str, about("The `ts` of the label that you saw, or `none`. If a person has given another since: 409.")
    ] = ABSENT
    keep: Annotated[bool, about("This confirms a label, so that `audit` no longer doubts it.")] = False

    @property
    def seen_at(self) -> int | None:
        if self.seen is ABSENT:
            return None
        try:
            return 0 if self.seen == "none" else read_timestamp("seen", self.seen)
        except InvalidRecord:
            raise WrongValue("seen", "a time in ISO 8601, or none") from None


@_with_options(_FIELDS)
class TagQuery(Struct, frozen=True):
    top: Annotated[int, about("Only the likeliest classes.", ge=1, title="a whole number above 0")] = ABSENT
    explain: Annotated[bool, about("Add `explanation`.")] = False
    highlight: Annotated[bool, about("Add `explanation` and `highlights`; one record only.")] = False
    highlight_features: Annotated[bool, about("Name the `features` of each highlight.")] = False
    keep_input: Annotated[bool, about("Add the record as `input`.")] = False
    preview: Annotated[bool, about("Leave out of drift, metrics and awaited labels.")] = False
    min_confidence: Annotated[str, about("In place of the model's: `0.9`, or `spam=0.99,ham=0.6`.")] = ABSENT

    @property
    def thresholds(self) -> MinConfidence | None:
        given = self.min_confidence
        return None if given is ABSENT else read_option("min_confidence", read_min_confidence, given)


class ModelsQuery(Struct):
    pattern: Annotated[str, about("Only names like this one, such as `ws-*`.", max_length=200)] = "*"
    after: Annotated[str, about("Only names that sort after this one.")] = ""
    limit: Annotated[int, about("Only the first so many.", ge=1, title="a whole number above 0")] = ABSENT


class InfoQuery(Struct):
    top: Annotated[int, about("Add each class's most telling words.", ge=0, le=1000, title="0 to 1,000")] = 0


class RecordsQuery(Struct, forbid_unknown_fields=True):
    id: Annotated[list[str], about("A record's id. Repeatable.")] = ABSENT
    label: Annotated[str, about("The label in force.")] = ABSENT
    where: Annotated[list[str], about("A meta field's value, as `NAME=VALUE`. Repeatable.")] = ABSENT
    by: _By = ABSENT
    since: _Since = ABSENT
    until: _Until = ABSENT
    contains: _Contains = ABSENT
    awaiting: Annotated[bool, about("List the messages that wait for a label instead.")] = False
    count: Annotated[bool, about("Add `total`, which reads all records.")] = False
    limit: _Limit = 100


class AuditQuery(Struct, forbid_unknown_fields=True):
    limit: _Limit = 20


class Record(Struct):
    """What is tagged or learned. Other fields count only if the model, server or query names them."""

    text: Annotated[str, about("Raw text.")] = ABSENT
    tokens: Annotated[list[str], about("Tokens, used as given.")] = ABSENT
    counts: Annotated[dict[str, int], about("Occurrences by token, used as given.")] = ABSENT
    numeric: Annotated[dict[str, float | None], about("Numbers by field. A null is left out.")] = ABSENT
    categorical: Annotated[dict[str, str | float | bool | None], about("Likewise, categories.")] = ABSENT
    label: Annotated[_Labels, about("The class, or a list. Matched as trimmed text, in any case.")] = ABSENT
    add_labels: Annotated[list[Label], about("With an `id`, under `--multi-label`.")] = ABSENT
    remove_labels: Annotated[list[Label], about("Likewise.")] = ABSENT
    id: Annotated[str | int, about("The same id again is a duplicate or a correction.")] = ABSENT
    ts: Annotated[str | float, about("When it was labelled: ISO 8601, or epoch seconds or ms.")] = ABSENT
    label_source: _Source = ABSENT
    retract: Annotated[bool, about("With an `id`: unlearn that record.")] = ABSENT


class Selectors(Struct, forbid_unknown_fields=True):
    """Which records. At least one selector is needed, and all that are given must hold."""

    id: Annotated[str | int | list[str | int], about("An id, or several.")] = ABSENT
    label: Annotated[Label, about("A label.")] = ABSENT
    where: Annotated[dict[str, Label], about("Values by meta field.")] = ABSENT
    by: _By = ABSENT
    since: _Since = ABSENT
    until: _Until = ABSENT
    contains: _Contains = ABSENT
    dry_run: Annotated[bool, about("Only count, and change nothing.")] = False


@_with_options(declared(Settings, Group.FEATURES).values())
class Rebuild(Struct, forbid_unknown_fields=True):
    """The candidate's features. Those that are left out stay. None may name a file or a sentence model."""

    balance: Annotated[Literal["over", "under"], about("Even out the classes' sizes, up or down.")] = ABSENT
    partial: _Partial = False


@_with_options((declared(Settings, Group.FEEDBACK) | declared(Settings, Group.SCORING)).values())
class Configure(Struct, forbid_unknown_fields=True):
    """The settings to change. Those that are left out stay."""


class NewToken(Struct, forbid_unknown_fields=True):
    """A person's or a program's access."""

    name: Annotated[str, about("It is recorded with each label.")]
    role: Annotated[Role, about("Each role may do what those before it may.")]
    models: Annotated[tuple[str, ...], about("Names or patterns.")] = ("*",)


class Compare(Struct, forbid_unknown_fields=True, rename={"other": "with"}):
    """What the model is compared with, and on what."""

    other: Annotated[str, about("Another model. By default the candidate.")] = ABSENT
    records: Annotated[  # left undecoded, since the limits on a record hold for each
        msgspec.Raw, about("Labelled records. By default, held-out ones.", extra_json_schema=_RECORDS)
    ] = ABSENT


class Switch(Struct, forbid_unknown_fields=True):
    """How to promote or roll back."""

    partial: _Partial = False


class Suggest(Struct, forbid_unknown_fields=True):
    """How many messages, and for whom."""

    limit: _Limit = 20
    random_share: Annotated[float, about("The share that is drawn at random.", ge=0, le=1)] = 0.1
    reviewer: Annotated[str, about(_REVIEWER, min_length=1, max_length=200)] = ABSENT
    release: Annotated[list[str | int], about("Ids to skip for an hour.", max_length=MAX_LIMIT)] = []


class ListedError(Struct):
    """Why one record of an array was refused."""

    index: Annotated[int, about("The record's place in the array, from 0.")]
    detail: Annotated[str, about("The cause, for people.")]
    reason: Annotated[str, about("The cause, as a short code.")]
    field: Annotated[str | None, about("The field at fault.")]


class Error(Struct):
    """Why a request or a record was refused."""

    detail: Annotated[str, about("The cause, for people.")]
    reason: Annotated[str, about("The cause, as a short code.")]
    field: Annotated[str | None, about("The field, parameter or header at fault.")]
    errors: Annotated[list[ListedError], about("For an array in which every record was rejected.")] = ABSENT


class Prediction(Struct):
    """The answer for one record."""

    id: Annotated[str | int | None, about("The record's id.")]
    label: Annotated[Label | None, about("The likeliest class.")]
    confidence: Annotated[float | None, about("Its probability.")]
    probabilities: Annotated[dict[str, float], about("By class, likeliest first.")]
    status: Annotated[
        Status,
        about(
            "`unfamiliar`: unlike any class. `no_evidence`: no feature was known. "
            "`untrained`: the model has under two classes. "
            "`skipped`: passed over, as `only` or `envelope` asks."
        ),
    ]
    oov_rate: Annotated[float | None, about("The share of tokens that the model does not know.")]
    label_source: Annotated[str, about("Always `auto`.")]
    model: Annotated[str, about("The model's name.")]
    version: Annotated[int, about("The model version that answered.")]
    error: Annotated[str, about("Why the record was rejected.")] = ABSENT
    reason: Annotated[str, about("Why an answer is not `ok`, as a sentence.")] = ABSENT
    labels: Annotated[list[Label], about("Under `--multi-label`, the chosen ones, likeliest first.")] = ABSENT
    explanation: Annotated[
        dict[str, Any],
        about(
            "The `features` that set the label against the `runner_up`. "
            "Their weights, `prior` and `remainder` sum to `gap`. "
            "A message of several `parts` lists each with its `kind` and the `weight` that it was given. "
            "Under `--multi-label`, `labels` has an explanation for each chosen one."
        ),
    ] = ABSENT
    targets: Annotated[_ByClass, about("Under `--target`, a prediction for each.")] = ABSENT
    highlights: Annotated[
        list[dict[str, Any]],
        about(
            "Stretches of the text: `start` and `end` in code points, and a `weight`, above 0 for the label."
        ),
    ] = ABSENT
    set_aside: Annotated[
        list[dict[str, Any]],
        about("Beside `highlights`, the stretches that hardly counted, with their `kind`."),
    ] = ABSENT
    shown: Annotated[str, about("For a mail, the decoded text that those stretches are in.")] = ABSENT
    input: Annotated[Any, about("The record as it was sent.")] = ABSENT


class Tally(Struct, omit_defaults=True):
    """What became of the records. Each is counted once."""

    learned: Annotated[int, about("New records.")]
    corrected: Annotated[int, about("Records that replaced an earlier one.")]
    retracted: Annotated[int, about("Records unlearned.")]
    duplicates: Annotated[int, about("Records that changed nothing.")]
    rejected: Annotated[int, about("Bad records.")]
    skipped: Annotated[int, about("Records passed over; only if a parameter asks for that.")] = ABSENT
    errors: Annotated[list[ListedError], about("The first 1,000 of those.")] = []
    notices: Annotated[list[str], about("Feedback that was outranked, and ids that look reused.")] = []


class Models(Struct):
    """The models in the store."""

    models: Annotated[list[str], about("Their names.")]
    default: Annotated[str, about("The server's `--model`, which the page opens first.")]
    total: Annotated[int, about("With `limit`, how many names there are in all.")] = ABSENT


class Dropped(Struct):
    """A model or tenant has been deleted."""

    model: Annotated[str, about("Its name.")]
    dropped: Annotated[bool, about("Always true.")]


class Model(Struct):
    """One model. Further keys tell of its tuning and ledger."""

    model: Annotated[str, about("Its name.")]
    format: Annotated[int, about("The storage format.")]
    version: Annotated[int, about("Rises with each commit.")]
    documents: Annotated[int, about("Records in force, each counted by its weight.")]
    records: Annotated[int, about("Records in force, each counted once.")]
    vocabulary: Annotated[int, about("Distinct tokens.")]
    classes: Annotated[_ByClass, about("`documents` and `tokens` by class.")]
    settings: Annotated[dict[str, Any], about("The stored options.")]


class Signal(Struct):
    """One drift test."""

    state: Annotated[Literal["stable", "drift", "insufficient_data"], about("Whether its alarm is on.")]
    score: Annotated[float, about("An alarm begins at 1.")]
    since: Annotated[float | None, about("When the alarm began, in epoch seconds.")]
    fading: Annotated[bool, about("The alarm is on, but what raised it would no longer be enough.")]
    messages: Annotated[int, about("Messages in the window.")]
    window: Annotated[int, about("Its full size.")]
    reference_messages: Annotated[int, about("Messages in the reference.")]
    baseline: Annotated[int, about("Its full size.")]
    updated_at: Annotated[float | None, about("When the last message was counted.")]


class Drift(Struct):
    """Recent traffic against its reference."""

    model: Annotated[str, about("The model's name.")]
    trained: Annotated[dict[str, float], about("Each class's share of the learned records.")]
    class_ratio: Annotated[Signal, about("Adds `predicted` and `reference` shares, and what `moved`.")]
    oov: Annotated[Signal, about("Adds the unknown words' `rate` and `reference`, and rising `new_words`.")]
    error: Annotated[Signal, about("Adds the `rate` of answers labelled wrong, and its `reference`.")]
    quality: Annotated[
        dict[str, Any],
        about(
            "`accuracy` with its 95% `interval`, and precision and recall under `classes`, over the `judged` "
            "messages, which are `sampled` if there were more labels. `ok` has `judged` and `precision` for "
            "that status. `estimated_accuracy` needs no labels."
        ),
    ]
    statuses: Annotated[dict[str, float], about("Each status's share of the recent answers.")]


class Reset(Struct):
    """The result of a baseline reset."""

    ended: Annotated[list[str], about("The signals whose alarms were on.")]


class Listed(Struct):
    """A record as `stream-nb records` prints it. Further keys hold its fields and weight."""

    id: Annotated[str | None, about("Null if it came without one.")]
    label: Annotated[_Labels | None, about("The label in force, or the answer to an awaiting message.")]
    label_source: _Source
    ts: Annotated[str, about("When, in ISO 8601.")]
    meta: Annotated[dict[str, str], about("The values of the meta fields.")]
    history: Annotated[list[dict[str, Any]], about("Its other labels, each with `reverted`.")]
    text: Annotated[str, about("Under `--keep-text`.")] = ABSENT
    tokens: Annotated[list[str], about("Where there is no text, or where they were given.")] = ABSENT


class Records(Struct):
    """The selected records."""

    records: Annotated[list[Listed], about("Newest first.")]
    more: Annotated[bool, about("Whether `limit` cut the list short.")]


class Reverted(Struct):
    """What became of the ids."""

    restored: Annotated[int, about("Ids that returned to another label.")]
    retracted: Annotated[int, about("Ids that had no other, and were unlearned.")]
    superseded: Annotated[int, about("Ids whose selected labels were no longer in force.")]


class Erased(Struct):
    """The result of an erasure."""

    erased: Annotated[int, about("Records and awaiting messages.")]
    out_of_reach: Annotated[list[str], about("Where the content may still be.")]


class Rebuilt(Struct):
    """The new candidate."""

    documents: Annotated[int, about("Its records, each counted by its weight.")]
    records: Annotated[int, about("Its records, each counted once.")]
    vocabulary: Annotated[int, about("Distinct tokens.")]
    notices: _Notices


class Comparison(Struct):
    """Two models on the same records. Each pair of numbers is in the order of `models`."""

    models: Annotated[list[str], about("Their names.")]
    source: Annotated[Literal["file", "ledger"], about("`file` if the request had `records`.")]
    documents: Annotated[int, about("Records tested.")]
    learned: Annotated[int, about("Records that were left out, because a model has learned them.")]
    accuracy: Annotated[list[float], about("The share that each gets right.")]
    difference: Annotated[float, about("The second accuracy less the first.")]
    interval: Annotated[list[float], about("The 95% interval of the difference.")]
    classes: Annotated[_ByClass, about("Each one's `support`, `recall` and `difference`, the largest first.")]
    notices: _Notices
    errors: Annotated[list[ListedError], about("The first 1,000 records that were rejected.")] = ABSENT


class Switched(Struct):
    """The model after a promotion or a rollback."""

    model: Annotated[str, about("Its name.")]
    version: Annotated[int, about("Above any that it has had.")]
    notices: _Notices


class Suggestion(Struct):
    """An awaiting message, and what the model says of it now. Further keys hold its fields."""

    id: Annotated[str, about("Send it to `learn` with a label.")]
    ts: Annotated[str, about("When it was tagged, in ISO 8601.")]
    meta: Annotated[dict[str, str], about("The values of the meta fields.")]
    suggested: Annotated[_Labels | None, about("The answer. Null while the model is untrained.")]
    confidence: Annotated[float | None, about("Its probability.")]
    probabilities: Annotated[dict[str, float], about("Of the five likeliest classes.")]
    random: Annotated[bool, about("Whether it is in the random sample.")]
    text: Annotated[str, about("Under `--keep-text`.")] = ABSENT
    tokens: Annotated[list[str], about("Where there is no text.")] = ABSENT


class Suggestions(Struct):
    """What to label next."""

    records: Annotated[list[Suggestion], about("The reviewer's own first, then by the smallest margin.")]
    waiting: Annotated[int, about("Messages without a person's label. Above 5,000 it is an estimate.")]


class Suspect(Listed, kw_only=True):
    """A record whose label is probably wrong."""

    suggested: Annotated[_Labels, about("What the model would say had it never learned this record.")]
    confidence: Annotated[float, about("Its probability.")]


class Suspects(Struct):
    """The result of an audit."""

    records: Annotated[list[Suspect], about("The likeliest mistakes first.")]
    total: Annotated[int, about("All doubtful labels, also those beyond the limit.")]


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
    ok: Annotated[SampledOk, about("The same for `ok` answers since the target was last changed.")]
    promise: Annotated[Literal["holds", "broken", "too_early"] | None, about("Null without a target.")]


class Me(Struct):
    """The holder of the request's token."""

    name: Annotated[str | None, about("Null unless the token is a named one.")]
    role: Annotated[Role, about("What it may do.")]
    models: Annotated[list[str], about("On which models, as patterns.")]


class Attention(Struct):
    """The models that need a person."""

    models: Annotated[
        list[dict[str, Any]],
        about("Each `model` with its `reasons`: `drift`, `broken_promise`, `long_queue` or `damaged`."),
    ]
    checked: Annotated[int, about("How many were looked at: 200 at most, unless `limit` is lower.")]
    next: Annotated[str | None, about("If there are more, ask again with this as `after`.")]


class People(Struct):
    """Who has labelled."""

    people: Annotated[
        list[dict[str, Any]], about("Each `name`, its `labels`, and those that others `corrected`.")
    ]


class Log(Struct):
    """The last 100 steps that changed a model other than by learning."""

    entries: Annotated[
        list[dict[str, Any]], about("Newest first: `ts`, `by`, `action`, `options`, `counts`.")
    ]


class TokenList(Struct):
    """The named tokens."""

    tokens: Annotated[list[dict[str, Any]], about("Each one's `name`, `role`, `models` and `created`.")]


class Token(Struct):
    """A token that has been made or revoked."""

    name: Annotated[str, about("Its name.")]
    token: Annotated[str, about("A new one's secret, which is shown only now.")] = ABSENT
    revoked: Annotated[bool, about("True for one that has ended.")] = ABSENT


class Named(Struct, forbid_unknown_fields=True):
    """Which token."""

    name: Annotated[str, about("Its name.")]
