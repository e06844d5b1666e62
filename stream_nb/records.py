"""What goes in and what comes out: records, predictions and tallies."""

import unicodedata
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from stream_nb.errors import InvalidRecord

Label = str | int | bool
Status = Literal["ok", "low_confidence", "no_evidence", "untrained", "rejected"]


def label_text(label: Label) -> str:
    """A label as a JSON key, a metric label or a table cell.

    >>> label_text(True), label_text(7), label_text("Spam")
    ('true', '7', 'Spam')
    """
    return str(label).lower() if isinstance(label, bool) else str(label)


def label_key(label: Label) -> str:
    """The form in which labels are matched.

    >>> label_key(" SPAM ") == label_key("spam"), label_key(7) == label_key("007")
    (True, False)
    >>> label_key("café") == label_key("cafe\u0301") == label_key("ＣＡＦÉ")
    True
    """
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", str(label)).casefold()).strip()


class Record(msgspec.Struct, gc=False):
    """A checked record. `ts` is in epoch microseconds, and `auto` stands for `label_source: auto`."""

    text: str | None = None
    label: Label | None = None
    id: str | int | None = None
    ts: int | None = None
    auto: bool = False
    retract: bool = False
    tokens: list[str] | None = None
    counts: dict[str, int] | None = None
    numeric: dict[str, float] | None = None
    categorical: dict[str, str] | None = None

    @property
    def has_content(self) -> bool:
        return not (
            self.text is None
            and self.tokens is None
            and self.counts is None
            and self.numeric is None
            and self.categorical is None
        )

    @property
    def has_only_text(self) -> bool:
        return (
            self.text is not None
            and self.tokens is None
            and self.counts is None
            and self.numeric is None
            and self.categorical is None
        )


# A refused record keeps its place in a batch, so that results line up with their origins.
Item = Record | InvalidRecord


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

    def to_dict(self, top: int | None = None) -> dict[str, Any]:
        """The prediction as JSON holds it, with at most `top` probabilities."""
        ranked = list(self.probabilities.items())[:top]
        fields = msgspec.structs.asdict(self)
        fields["probabilities"] = {label_text(label): value for label, value in ranked}
        if self.error is None:
            del fields["error"]
        if self.explanation is None:
            del fields["explanation"]
        return fields


class Tally(msgspec.Struct):
    """What became of the records given to a learner. Each is counted once."""

    learned: int = 0
    corrected: int = 0
    retracted: int = 0
    duplicates: int = 0
    rejected: int = 0

    def add(self, other: "Tally") -> None:
        for name, count in other.to_dict().items():
            setattr(self, name, getattr(self, name) + count)

    def to_dict(self) -> dict[str, int]:
        return msgspec.structs.asdict(self)


# Options as a user gave them, by their Python names. None means "not given".
Options = Mapping[str, Any]
