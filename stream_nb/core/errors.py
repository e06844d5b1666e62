"""An error's type says how to react, and its text says how to mend."""

import importlib
from collections.abc import Callable
from typing import Any, Literal

# How an entrance spells an option to its users, given its Python name. None if they cannot set it.
Wording = Callable[[str], str | None]

Reason = Literal[
    "invalid_json",
    "invalid_record",
    "invalid_field",
    "missing_content",
    "missing_label",
    "missing_id",
    "unknown_id",
    "label_not_allowed",
    "message_too_large",
    "output_too_large",
    "max_record_bytes",
    "max_features",
    "max_classes",
    "max_fields",
    "max_label_length",
    "max_id_length",
    "max_nesting",
    "outdated",
    "not_allowed",
    "missing_tenant",
    "max_models",
    "unusable_model",
    "unknown_schema",
    "invalid_avro",
    "skipped",
]


def flag(option: str) -> str:
    """The wording of the command line."""
    return "--" + option.replace("_", "-")


def keyword(option: str) -> str:
    """The wording of the Python API."""
    return option


def shown(value: object) -> str:
    """A user's value as an error quotes it."""
    try:
        text = repr(value)
    except (ValueError, RecursionError):
        return f"a huge {type(value).__name__}"
    return text if len(text) <= 40 else text[:37] + "..."


class StreamNBError(Exception):
    """Stop and show the message."""


class InvalidRecord(StreamNBError, ValueError):
    """Set this record aside and carry on.

    `reason` is a short code, fit for a metric label. `field` names the field at fault, and `option` the
    option that could let the record through.

    >>> error = InvalidRecord("missing_label", "The record has no label.", "label", "label_field")
    >>> error.summary(flag)
    'missing_label: The record has no label (--label-field).'
    """

    def __init__(
        self, reason: Reason, message: str, field: str | None = None, option: str | None = None
    ) -> None:
        super().__init__(reason, message, field)
        self.reason = reason
        self.message = message
        self.field = field
        self.option = option
        self.id: str | int | None = None  # the record's, where it has a usable one
        self.model: str | None = None  # under a route, the one model that refused it
        self.time: int | None = None  # when a learner set it aside, in the store's epoch microseconds

    def detail(self, wording: Wording) -> str:
        """The message, with the option as an entrance spells it."""
        spelled = self.option and wording(self.option)
        return f"{self.message.removesuffix('.')} ({spelled})." if spelled else self.message

    def summary(self, wording: Wording) -> str:
        return f"{self.reason}: {self.detail(wording)}"

    def __str__(self) -> str:
        return self.summary(keyword)


class Skipped(InvalidRecord):
    """Count this record and carry on: an option has asked to pass it over."""

    def __init__(self, message: str, field: str | None = None, option: str | None = "envelope") -> None:
        super().__init__("skipped", message, field, option)
        self.args = message, field, option  # so that it pickles


class InvalidSetting(StreamNBError, ValueError):
    """Correct the option; nothing was changed."""


class WrongValue(InvalidSetting):
    """An option got a value that it cannot take. `expected` says what it takes, and what it got."""

    def __init__(self, option: str, expected: str) -> None:
        super().__init__(option, expected)
        self.option = option
        self.expected = expected

    def detail(self, wording: Wording) -> str:
        return f"{wording(self.option) or self.option} takes {self.expected}."

    def __str__(self) -> str:
        return self.detail(keyword)


class SettingsMismatch(StreamNBError):
    """The options contradict the stored model; nothing was changed."""


class ReusedIds(StreamNBError):
    """Give the records ids of their own, or allow it: they would replace records that are unrelated."""


class EmbeddingsUnavailable(StreamNBError):
    """Install the extra, or give a copy of the sentence model. No record is at fault."""


class UnknownModel(StreamNBError):
    """Check the name, or wait for a learner to create the model."""


class NothingSelected(StreamNBError):
    """Check the selectors; nothing was changed."""


class DamagedModel(StreamNBError):
    """Restore a snapshot: the store holds bytes that no release has written."""


class StoreUnavailable(StreamNBError):
    """Pause and retry; nothing may be acknowledged."""


class StoreFull(StoreUnavailable):
    """Pause and retry once memory has been freed."""


class PositionMoved(StreamNBError):
    """Go to the stored positions and read on from there; this commit changed nothing."""


class MissingExtra(StreamNBError, ImportError):
    """Install the extra that the message names."""


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """
    >>> import_extra("no_such_library", "avro", "Reading Avro")
    Traceback (most recent call last):
    stream_nb.core.errors.MissingExtra: Reading Avro needs no_such_library. Run: pip install 'stream-nb[avro]'
    """
    try:
        return importlib.import_module(module)
    except ImportError:
        raise MissingExtra(f"{purpose} needs {module}. Run: pip install 'stream-nb[{extra}]'") from None
