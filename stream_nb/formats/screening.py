"""Passing over an object before it is parsed, as `--only` and `--skip-unlabelled` ask."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from stream_nb.core.errors import InvalidRecord, Skipped
from stream_nb.core.paths import path_getter
from stream_nb.core.records import whole_number
from stream_nb.core.settings import InputFields
from stream_nb.formats import labels, values


class Condition:
    """A path has one of some values, matched exactly. An empty value stands for a missing one.

    >>> closed = Condition("status", ("closed", "solved"))
    >>> [closed.holds({"status": status}) for status in ("closed ", "Closed", None, ["new", "solved"])]
    [True, False, False, True]
    """

    def __init__(self, path: str, wanted: tuple[str, ...]) -> None:
        self.path, self.get, self._wanted = path, path_getter(path), set(map(_matched, wanted))

    def holds(self, obj: Mapping[str, Any]) -> bool:
        value = self.get(obj)
        found = (value or [None]) if isinstance(value, list | tuple) else [value]
        return not self._wanted.isdisjoint(map(_matched, found))

    def skip(self) -> Skipped:
        return Skipped(f"{self.path} has another value.", self.path, "only")


def _matched(value: Any) -> str | None:
    value = "" if value is None else values.scalar(value)
    with suppress(ValueError):  # Python refuses to write an integer of thousands of digits
        if isinstance(value, str | int | float):
            text = whole_number(str(value).strip())
            return text.lower() if text.lower() in ("true", "false") else text
    return None


def is_blank(value: Any) -> bool:
    if isinstance(value, list | tuple) and len(value) < 2:
        value = value[0] if value else None
    return value is None or (isinstance(value, str) and not value.strip())


def lacks_label(value: Any, fields: InputFields) -> bool:
    return labels.listed(value, None) is None if fields.multi_label else is_blank(value)


def unlabelled() -> Skipped:
    return Skipped("The record has no label.", "label", "skip_unlabelled")


class Rules:
    def __init__(self, fields: InputFields, feedback: bool) -> None:
        self.conditions = [Condition(path, wanted) for path, wanted in fields.only]
        skips = fields.skip_unlabelled and feedback and fields.label is None
        self._label, self._fields = labels.label_getter(fields) if skips else None, fields

    def screened(self, obj: object) -> object:
        """The object, or a `Skipped`. A retraction or a change needs no label, nor the fields of `--only`."""
        if not isinstance(obj, Mapping):
            return obj
        for condition in self.conditions:
            if not condition.holds(obj) and not (is_blank(condition.get(obj)) and _labels_otherwise(obj)):
                return condition.skip()
        is_bare = self._label and lacks_label(self._label(obj), self._fields)
        return unlabelled() if is_bare and not _labels_otherwise(obj) else obj


def _labels_otherwise(obj: Mapping[str, Any]) -> bool:
    try:
        changes = not all(is_blank(obj.get(name)) for name in labels.CHANGES)
        return changes or values.read_flag("retract", obj.get("retract"))
    except InvalidRecord:
        return True  # so that the parser says what is wrong with it
