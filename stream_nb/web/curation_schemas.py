"""What the routes that list, undo, erase and rebuild take and give.

A request may have no other keys, and no nulls: a selector that was passed over would select too much.
"""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field

from stream_nb.web.schemas import ListedError, Record, about

DEFAULT_LIMIT, MAX_LIMIT = 100, 1_000  # records in a reply

_Label = str | int | bool
_WHEN = "ISO 8601, or a duration ago such as `15m` or `7d`."
_Notices = Annotated[list[str], about("What a person should know about the result.")]
_Partial = Annotated[bool, about("Go on without records that have left the ledger, or that lack their text.")]
_Since = Annotated[str, about(f"Labelled at or after this time: {_WHEN}")] | UnsetType
_Until = Annotated[str, about(f"Labelled before this time: {_WHEN}")] | UnsetType
_Contains = Annotated[str, about("A word or phrase in the record.")] | UnsetType


class RecordsQuery(Struct, forbid_unknown_fields=True):
    id: Annotated[list[str], about("A record's id. Repeatable.")] | UnsetType = UNSET
    label: Annotated[str, about("The label in force.")] | UnsetType = UNSET
    where: Annotated[list[str], about("A meta field's value, as `NAME=VALUE`. Repeatable.")] | UnsetType = (
        UNSET
    )
    since: _Since = UNSET
    until: _Until = UNSET
    contains: _Contains = UNSET
    awaiting: Annotated[bool, about("List the messages that wait for a label instead.")] = False
    limit: Annotated[int, Meta(ge=1, le=MAX_LIMIT, description="The most records to list.")] = DEFAULT_LIMIT


class Selectors(Struct, forbid_unknown_fields=True):
    """Which records. At least one selector is needed, and all that are given must hold."""

    id: Annotated[str | int | list[str | int], about("An id, or several.")] | UnsetType = UNSET
    label: Annotated[_Label, about("A label.")] | UnsetType = UNSET
    where: Annotated[dict[str, _Label], about("Values by meta field.")] | UnsetType = UNSET
    since: _Since = UNSET
    until: _Until = UNSET
    contains: _Contains = UNSET
    dry_run: Annotated[bool, about("Only count, and change nothing.")] = False


class Rebuild(Struct, forbid_unknown_fields=True):
    """The candidate's feature settings. Those that are left out stay as they are."""

    tokenizer: Annotated[str, about("How text is split into words.")] | UnsetType = UNSET
    tokenizer_version: Annotated[int, about("1 or 2.")] | UnsetType = UNSET
    ngrams: Annotated[int, about("Also count runs of up to this many words.")] | UnsetType = UNSET
    stop_words: Annotated[str, about("A language, or `off`. Not a file.")] | UnsetType = UNSET
    stem: Annotated[str, about("A language, or `off`.")] | UnsetType = UNSET
    html: Annotated[bool, about("Read text as HTML.")] | UnsetType = UNSET
    field_pairs: Annotated[bool, about("Count pairs of categories.")] | UnsetType = UNSET
    embeddings: Annotated[str, about("Only `off`.")] | UnsetType = UNSET
    balance: (
        Annotated[Literal["over", "under"], about("Give all classes the largest size, or the smallest.")]
        | UnsetType
    ) = UNSET
    partial: _Partial = False


class Compare(Struct, forbid_unknown_fields=True):
    """What the model is compared with, and on what."""

    other: Annotated[str, about("Another model. By default the candidate.")] | UnsetType = field(
        default=UNSET, name="with"
    )
    records: (
        Annotated[list[Record], about("Labelled records. By default, held-out ones of the ledger.")]
        | UnsetType
    ) = UNSET


class Switch(Struct, forbid_unknown_fields=True):
    """How to promote or roll back."""

    partial: _Partial = False


class Listed(Struct):
    """A record as `stream-nb records` prints it. Further keys hold its fields and weight."""

    id: Annotated[str | None, about("Null if it came without one.")]
    label: Annotated[
        _Label | None, about("The label in force, or the one that an awaiting message was served.")
    ]
    label_source: Annotated[Literal["human", "auto"], about("Who gave it.")]
    ts: Annotated[str, about("When, in ISO 8601.")]
    meta: Annotated[dict[str, str], about("The values of the meta fields.")]
    history: Annotated[list[dict[str, Any]], about("Its other labels, each with `reverted`.")]
    text: Annotated[str, about("Under `--keep-text`.")] | UnsetType = UNSET
    tokens: Annotated[list[str], about("Where there is no text, or where they were given.")] | UnsetType = (
        UNSET
    )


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
    accuracy: Annotated[list[float], about("The share that each gets right.")]
    difference: Annotated[float, about("The second accuracy less the first.")]
    interval: Annotated[list[float], about("The 95% interval of the difference.")]
    classes: Annotated[
        dict[str, dict[str, Any]],
        about("`support`, `recall` and `difference` by class, largest change first."),
    ]
    notices: _Notices
    errors: Annotated[list[ListedError], about("The first 1,000 records that were rejected.")] | UnsetType = (
        UNSET
    )


class Switched(Struct):
    """The model after a promotion or a rollback."""

    model: Annotated[str, about("Its name.")]
    version: Annotated[int, about("Above any that it has had.")]
    notices: _Notices
