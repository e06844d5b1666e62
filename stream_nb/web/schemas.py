"""What the routes take and give. The OpenAPI document's schemas are generated from these types."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from stream_nb.core.records import Status


def about(description: str) -> Meta:
    return Meta(description=description)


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
    errors: (
        Annotated[list[ListedError], about("For an array in which every record was rejected.")] | UnsetType
    ) = UNSET


class Record(Struct):
    """What is tagged or learned. Other fields are ignored, but for `--weight-field` and `--meta-field`."""

    text: Annotated[str, about("Raw text.")] | UnsetType = UNSET
    tokens: Annotated[list[str], about("Tokens, used as given.")] | UnsetType = UNSET
    counts: Annotated[dict[str, int], about("Occurrences by token, used as given.")] | UnsetType = UNSET
    numeric: (
        Annotated[dict[str, float | None], about("Numbers by field. A null is left out.")] | UnsetType
    ) = UNSET
    categorical: (
        Annotated[dict[str, str | float | bool | None], about("Categories by field. A null is left out.")]
        | UnsetType
    ) = UNSET
    label: (
        Annotated[str | int | bool, about("The class. Matched as trimmed text, without regard to case.")]
        | UnsetType
    ) = UNSET
    id: Annotated[str | int, about("The same id again is a duplicate or a correction.")] | UnsetType = UNSET
    ts: (
        Annotated[str | float, about("When the label was given: ISO 8601, or epoch seconds or milliseconds.")]
        | UnsetType
    ) = UNSET
    label_source: (
        Annotated[Literal["human", "auto"], about("An automatic label never replaces a human one.")]
        | UnsetType
    ) = UNSET
    retract: Annotated[bool, about("With an `id`: unlearn that record.")] | UnsetType = UNSET


class Prediction(Struct):
    """The answer for one record."""

    id: Annotated[str | int | None, about("The record's id.")]
    label: Annotated[str | int | bool | None, about("The likeliest class.")]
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
    error: Annotated[str, about("Why the record was rejected.")] | UnsetType = UNSET
    explanation: (
        Annotated[
            dict[str, Any],
            about(
                "The `features` that set the label against the `runner_up`. "
                "Their weights, `prior` and `remainder` sum to `gap`."
            ),
        ]
        | UnsetType
    ) = UNSET
    highlights: (
        Annotated[
            list[dict[str, Any]],
            about(
                "Stretches of the text: `start` and `end` in code points, "
                "and a `weight`, above 0 for the label."
            ),
        ]
        | UnsetType
    ) = UNSET
    input: Annotated[Any, about("The record as it was sent.")] = UNSET


class Tally(Struct, omit_defaults=True):
    """What became of the records. Each is counted once."""

    learned: Annotated[int, about("New records.")]
    corrected: Annotated[int, about("Records that replaced an earlier one.")]
    retracted: Annotated[int, about("Records unlearned.")]
    duplicates: Annotated[int, about("Records that changed nothing.")]
    rejected: Annotated[int, about("Bad records.")]
    skipped: Annotated[int, about("Records passed over; only if a parameter asks for that.")] | UnsetType = (
        UNSET
    )
    errors: Annotated[list[ListedError], about("The first 1,000 of those.")] = []
    notices: Annotated[list[str], about("Feedback among the duplicates that was outranked, and why.")] = []


class Models(Struct):
    """The models in the store."""

    models: Annotated[list[str], about("Their names.")]
    default: Annotated[str, about("The server's `--model`, which the page opens first.")]


class Model(Struct):
    """One model. Further keys tell of its tuning and ledger."""

    model: Annotated[str, about("Its name.")]
    format: Annotated[int, about("The storage format.")]
    version: Annotated[int, about("Rises with each commit.")]
    documents: Annotated[int, about("Records in force, each counted by its weight.")]
    records: Annotated[int, about("Records in force, each counted once.")]
    vocabulary: Annotated[int, about("Distinct tokens.")]
    classes: Annotated[dict[str, dict[str, Any]], about("`documents` and `tokens` by class.")]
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
    class_ratio: Annotated[
        Signal, about("Adds shares by class, `predicted` and `reference`, and the classes that `moved`.")
    ]
    oov: Annotated[
        Signal,
        about("Adds the `rate` of unknown tokens, its `reference`, and the `new_words` that rose most."),
    ]
    error: Annotated[
        Signal, about("Adds the `rate` of wrong predictions among labelled messages, and its `reference`.")
    ]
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
