"""What goes in and what comes out: records, predictions and tallies."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any, Generic, Literal, TypeVar, cast

import msgspec

from stream_nb.core.errors import InvalidRecord

Label = str | int | bool
LabelSet = tuple[Label, ...]  # under --multi-label. An empty one means "none of these"
Labels = Label | LabelSet  # what a record is labelled as
Provenance = dict[str, str]  # the values of a record's meta fields
Status = Literal["ok", "low_confidence", "unfamiliar", "no_evidence", "untrained", "rejected", "skipped"]

_T = TypeVar("_T")
_Labels = TypeVar("_Labels", bound=Labels)
# "1,000" may be a thousand.
_WITH_ZERO_DECIMALS = re.compile(r"(?!-?[1-9][0-9]{0,2},000\Z)(0|-?[1-9][0-9]*+)[.,]0++")


def label_text(label: Labels) -> str:
    """A label as a JSON key, a metric label or a table cell.

    >>> label_text(True), label_text(7), label_text("Spam"), label_text(("a", 7))
    ('true', '7', 'Spam', 'a, 7')
    """
    if isinstance(label, tuple):
        return ", ".join(map(label_text, label))
    return str(label).lower() if isinstance(label, bool) else str(label)


def label_key(label: Labels) -> str:
    """The form in which labels, and sets of them, are matched.

    >>> label_key(" SPAM ") == label_key("spam"), label_key(7) == label_key("007")
    (True, False)
    >>> label_key("café") == label_key("cafe\u0301") == label_key("ＣＡＦÉ")
    True
    """
    if isinstance(label, tuple):
        return "\0".join(sorted(map(label_key, label)))
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", str(label)).casefold()).strip()


def members(labels: Labels | None) -> LabelSet:
    return labels if isinstance(labels, tuple) else () if labels is None else (labels,)


def label_set(labels: Iterable[Label]) -> LabelSet:
    """Each once and in its first spelling, sorted.

    >>> label_set(["late", "Billing", "billing"])
    ('Billing', 'late')
    """
    found: dict[str, Label] = {}
    for label in labels:
        found.setdefault(label_key(label), label)
    return tuple(found[key] for key in sorted(found))


def respelled(labels: _Labels, spell: Callable[[Label], Label]) -> _Labels:
    return cast(_Labels, label_set(map(spell, labels)) if isinstance(labels, tuple) else spell(labels))


def hits(answer: Labels, truth: Labels) -> list[bool]:
    """Whether each of the answer's labels is right.

    >>> hits("spam", "ham"), hits(("abuse", "spam"), ("spam",))
    ([False], [False, True])
    """
    right = set(map(label_key, members(truth)))
    return [label_key(label) in right for label in members(answer)]


def whole_number(name: str) -> str:
    """A label or id without the ".0" that pandas and spreadsheets add to whole numbers.

    >>> [whole_number(name) for name in ("101.0", "-2,00", "1.10", "v1.0", "007.0")]
    ['101', '-2', '1.10', 'v1.0', '007.0']
    """
    match = _WITH_ZERO_DECIMALS.fullmatch(name)
    return match[1] if match else name


class ByLabel(Generic[_T]):
    """Values looked up by label, as labels are matched.

    "1.0" finds "1" and the reverse, unless both are present: a stored model may have both as classes.

    >>> ByLabel([("1.0", "a")]).get(1), ByLabel([("1.0", "a"), (1, "b")]).get("1.0")
    ('a', 'a')
    """

    def __init__(self, pairs: Iterable[tuple[Label, _T]] = ()) -> None:
        self._exact: dict[str, _T] = {}
        self._alike: dict[str, _T] = {}
        for label, value in pairs:
            self.add(label, value)

    def __len__(self) -> int:
        return len(self._exact)

    def __contains__(self, label: Label) -> bool:
        return whole_number(label_key(label)) in self._alike

    def add(self, label: Label, value: _T) -> None:
        self._exact[key := label_key(label)] = value
        self._alike.setdefault(whole_number(key), value)

    def get(self, label: Label) -> _T | None:
        key = label_key(label)
        return self._exact[key] if key in self._exact else self._alike.get(whole_number(key))


class Change(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """`add_labels` and `remove_labels`. `base` is the set to start from if nobody has given a whole one.

    >>> Change(add=("late",), remove=("SPAM",)).applied_to(("billing", "spam"))
    ('billing', 'late')
    """

    add: LabelSet = ()
    remove: LabelSet = ()
    base: LabelSet = ()

    def applied_to(self, labels: LabelSet) -> LabelSet:
        removed = ByLabel((label, label) for label in self.remove)
        return label_set([*(label for label in labels if label not in removed), *self.add])

    def respelled(self, spell: Callable[[Label], Label]) -> "Change":
        return Change(*(respelled(labels, spell) for labels in msgspec.structs.astuple(self)))


# Among a label's meta fields: who gave it, and that it only confirms the label before it.
BY, CONFIRMS = "@by", "@kept"


class Record(msgspec.Struct, gc=False):
    """A checked record. `ts` is in epoch microseconds, and `auto` stands for `label_source: auto`.

    `weight` is None where none was given, so that a label by id alone can keep the earlier one. A replayed
    dead letter has `arrived`: when it first came, and so how it ranks if it has no `ts`. A table's
    row has `checks`: a checksum of each column of its content, or None where a change event left that out.
    With a `change`, `label` holds only the labels that it adds. `seen` is the time of the newest label that
    its giver knew of.
    """

    text: str | None = None
    label: Labels | None = None
    id: str | int | None = None
    ts: int | None = None
    auto: bool = False
    retract: bool = False
    tokens: list[str] | None = None
    counts: dict[str, int] | None = None
    numeric: dict[str, float] | None = None
    categorical: dict[str, str] | None = None
    weight: int | None = None
    meta: Provenance | None = None
    arrived: int | None = None
    checks: tuple[int | None, ...] = ()
    change: Change | None = None
    seen: int | None = None

    @property
    def has_content(self) -> bool:
        return self.text is not None or self._has_features

    @property
    def has_only_text(self) -> bool:
        return self.text is not None and not self._has_features

    @property
    def _has_features(self) -> bool:
        return (self.tokens, self.counts, self.numeric, self.categorical) != (None, None, None, None)


class Withdrawal(Record):
    """A retraction that is skipped if nothing is in force. Undated, it takes the time of what is."""


# A refused record keeps its place in a batch, so that results line up with their origins.
Item = Record | InvalidRecord
# Refused records, each with its index in the batch.
Rejects = list[tuple[int, InvalidRecord]]


class Giver(msgspec.Struct, frozen=True):
    """What an entrance knows of whoever sends some feedback."""

    name: str | None = None
    may_retract: bool = True
    seen: int | None = None
    keeps: bool = False

    def signed(self, item: Item) -> Item:
        if isinstance(item, InvalidRecord):
            return item
        if item.retract and not self.may_retract:
            return InvalidRecord(
                "not_allowed", "Only an admin can retract. Use revert for your own labels.", "retract"
            )
        marks = ({BY: self.name} if self.name else {}) | ({CONFIRMS: "1"} if self.keeps else {})
        return msgspec.structs.replace(item, meta=(item.meta or {}) | marks or None, seen=self.seen)


def taggable(item: Item) -> Item:
    """The item itself, or the reject that it is if it has nothing to tag."""
    if isinstance(item, InvalidRecord) or item.has_content:
        return item
    error = InvalidRecord(
        "missing_content", "The record has no text, tokens, counts or fields.", "text", "text_field"
    )
    error.id = item.id
    return error


def can_start_a_model(item: Item) -> bool:
    """Whether an empty model would learn from it."""
    return isinstance(item, Record) and item.has_content and item.label is not None and not item.retract


class Prediction(msgspec.Struct, gc=False):
    """The answer for one record. `probabilities` runs from the likeliest class down."""

    id: str | int | None
    label: Label | None
    confidence: float | None
    probabilities: dict[Label, float]
    status: Status
    oov_rate: float | None
    label_source: str
    model: str
    version: int
    error: str | None = None
    explanation: dict[str, Any] | None = None
    reason: str | None = None  # why the status is not `ok`, for people
    labels: list[Label] | None = None  # the chosen ones under --multi-label, the likeliest first

    def to_dict(self, top: int | None = None) -> dict[str, Any]:
        """The prediction as JSON holds it, with at most `top` probabilities."""
        ranked = list(self.probabilities.items())[:top]
        fields = msgspec.structs.asdict(self)
        fields["probabilities"] = {label_text(label): value for label, value in ranked}
        optional = "error", "explanation", "reason", "labels"
        return {name: value for name, value in fields.items() if value is not None or name not in optional}


class Combined(msgspec.Struct, gc=False):
    """The answers of a tenant's targets for one record. `status` is `ok` only if each of theirs is."""

    id: str | int | None
    model: str
    status: Status
    targets: dict[str, Prediction]

    def to_dict(self, top: int | None = None) -> dict[str, Any]:
        return msgspec.structs.asdict(self) | {
            "targets": {name: one.to_dict(top) for name, one in self.targets.items()}
        }


class Tally(msgspec.Struct):
    """What became of the records given to a learner. Each is counted once."""

    learned: int = 0
    corrected: int = 0
    retracted: int = 0
    duplicates: int = 0
    rejected: int = 0
    skipped: int = 0

    def add(self, other: "Tally") -> None:
        for name, count in other.to_dict().items():
            setattr(self, name, getattr(self, name) + count)

    def to_dict(self, may_skip: bool = False) -> dict[str, int]:
        """`skipped` is left out unless an option can skip records."""
        counts = msgspec.structs.asdict(self)
        return {name: n for name, n in counts.items() if name != "skipped" or n or may_skip}
