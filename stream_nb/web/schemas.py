"""What the routes take and give. The OpenAPI document's schemas are generated from these types."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from stream_nb.records import Status


def _about(description: str) -> Meta:
    return Meta(description=description)


class ListedError(Struct):
    """Why one record of an array was refused."""

    index: Annotated[int, _about("The record's place in the array, from 0.")]
    detail: Annotated[str, _about("The cause, for people.")]
    reason: Annotated[str, _about("The cause, as a short code.")]
    field: Annotated[str | None, _about("The field at fault.")]


class Error(Struct):
    """Why a request or a record was refused."""

    detail: Annotated[str, _about("The cause, for people.")]
    reason: Annotated[str, _about("The cause, as a short code.")]
    field: Annotated[str | None, _about("The field, parameter or header at fault.")]
    errors: (
        Annotated[list[ListedError], _about("For an array in which every record was rejected.")] | UnsetType
    ) = UNSET


class Record(Struct):
    """What is tagged or learned. Other fields are ignored, but for the server's `--weight-field`."""

    text: Annotated[str, _about("Raw text.")] | UnsetType = UNSET
    tokens: Annotated[list[str], _about("Tokens, used as given.")] | UnsetType = UNSET
    counts: Annotated[dict[str, int], _about("Occurrences by token, used as given.")] | UnsetType = UNSET
    numeric: (
        Annotated[dict[str, float | None], _about("Numbers by field. A null is left out.")] | UnsetType
    ) = UNSET
    categorical: (
        Annotated[dict[str, str | float | bool | None], _about("Categories by field. A null is left out.")]
        | UnsetType
    ) = UNSET
    label: (
        Annotated[str | int | bool, _about("The class. Matched as trimmed text, without regard to case.")]
        | UnsetType
    ) = UNSET
    id: Annotated[str | int, _about("The same id again is a duplicate or a correction.")] | UnsetType = UNSET
    ts: (
        Annotated[
            str | float, _about("When the label was given: ISO 8601, or epoch seconds or milliseconds.")
        ]
        | UnsetType
    ) = UNSET
    label_source: (
        Annotated[Literal["human", "auto"], _about("An automatic label never replaces a human one.")]
        | UnsetType
    ) = UNSET
    retract: Annotated[bool, _about("With an `id`: unlearn that record.")] | UnsetType = UNSET


class Prediction(Struct):
    """The answer for one record."""

    id: Annotated[str | int | None, _about("The record's id.")]
    label: Annotated[str | int | bool | None, _about("The likeliest class.")]
    confidence: Annotated[float | None, _about("Its probability.")]
    probabilities: Annotated[dict[str, float], _about("By class, likeliest first.")]
    status: Annotated[
        Status, _about("`no_evidence`: no feature was known. `untrained`: the model has under two classes.")
    ]
    oov_rate: Annotated[float | None, _about("The share of tokens that the model does not know.")]
    label_source: Annotated[str, _about("Always `auto`.")]
    model: Annotated[str, _about("The model's name.")]
    version: Annotated[int, _about("The model version that answered.")]
    error: Annotated[str, _about("Why the record was rejected.")] | UnsetType = UNSET
    explanation: (
        Annotated[
            dict[str, Any],
            _about(
                "The `features` that set the label against the `runner_up`. "
                "Their weights, `prior` and `remainder` sum to `gap`."
            ),
        ]
        | UnsetType
    ) = UNSET
    highlights: (
        Annotated[
            list[dict[str, Any]],
            _about(
                "Stretches of the text: `start` and `end` in code points, "
                "and a `weight`, above 0 for the label."
            ),
        ]
        | UnsetType
    ) = UNSET
    input: Annotated[Any, _about("The record as it was sent.")] = UNSET


class Tally(Struct, omit_defaults=True):
    """What became of the records. Each is counted once."""

    learned: Annotated[int, _about("New records.")]
    corrected: Annotated[int, _about("Records that replaced an earlier one.")]
    retracted: Annotated[int, _about("Records unlearned.")]
    duplicates: Annotated[int, _about("Records that changed nothing.")]
    rejected: Annotated[int, _about("Bad records.")]
    errors: Annotated[list[ListedError], _about("The first 1,000 of those.")] = []
    notices: Annotated[list[str], _about("Feedback among the duplicates that was outranked, and why.")] = []


class Models(Struct):
    """The models in the store."""

    models: Annotated[list[str], _about("Their names.")]
    default: Annotated[str, _about("The server's `--model`, which the page opens first.")]


class Model(Struct):
    """One model. Further keys tell of its tuning and ledger."""

    model: Annotated[str, _about("Its name.")]
    format: Annotated[int, _about("The storage format.")]
    version: Annotated[int, _about("Rises with each commit.")]
    documents: Annotated[int, _about("Records in force, each counted by its weight.")]
    records: Annotated[int, _about("Records in force, each counted once.")]
    vocabulary: Annotated[int, _about("Distinct tokens.")]
    classes: Annotated[dict[str, dict[str, Any]], _about("`documents` and `tokens` by class.")]
    settings: Annotated[dict[str, Any], _about("The stored options.")]


class Signal(Struct):
    """One drift test."""

    state: Annotated[Literal["stable", "drift", "insufficient_data"], _about("Whether its alarm is on.")]
    score: Annotated[float, _about("An alarm begins at 1.")]
    since: Annotated[float | None, _about("When the alarm began, in epoch seconds.")]
    messages: Annotated[int, _about("Messages in the window.")]
    window: Annotated[int, _about("Its full size.")]
    reference_messages: Annotated[int, _about("Messages in the reference.")]
    baseline: Annotated[int, _about("Its full size.")]
    updated_at: Annotated[float | None, _about("When the last message was counted.")]


class Drift(Struct):
    """Recent traffic against its reference."""

    model: Annotated[str, _about("The model's name.")]
    trained: Annotated[dict[str, float], _about("Each class's share of the learned records.")]
    class_ratio: Annotated[
        Signal, _about("Adds shares by class, `predicted` and `reference`, and the classes that `moved`.")
    ]
    oov: Annotated[
        Signal, _about("Adds the `rate` of unknown tokens, its `reference`, and the commonest `new_words`.")
    ]
    error: Annotated[
        Signal, _about("Adds the `rate` of wrong predictions among labelled messages, and its `reference`.")
    ]
    quality: Annotated[
        dict[str, Any],
        _about("`accuracy`, and precision and recall under `classes`, over the `judged` messages."),
    ]


class Reset(Struct):
    """The result of a baseline reset."""

    ended: Annotated[list[str], _about("The signals whose alarms were on.")]
