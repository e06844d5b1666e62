"""Debezium's change events as feedback, such that the model follows the table."""

from collections.abc import Mapping
from typing import Any

from stream_nb.core.errors import InvalidRecord, Skipped, shown
from stream_nb.core.paths import path_getter, steps_of
from stream_nb.core.settings import KAFKA_KEY, InputFields
from stream_nb.formats.rules import Condition, Rules, is_blank, unlabelled

Row = Mapping[str, Any]

# PostgreSQL's connector sends this for a long value that an update has left unchanged.
_UNAVAILABLE = "__debezium_unavailable_value"
_WRITES = ("r", "c", "u")  # read in a snapshot, created, updated
_OF_THE_EVENT = ("source", "op")  # paths that `--only` looks up in the event, unless the row has them
TOMBSTONE = "tombstone"  # the `op` that a worker gives to a null value, with the message's key as `before`


class Withdrawn(dict[str, Any]):
    """A row that is no labelled record any more, and may never have been one."""


def unwrapped(obj: Any) -> Any:
    """Without the wrapper that Kafka Connect's JSON converter puts around values and keys.

    >>> unwrapped({"schema": {"type": "struct"}, "payload": {"id": 7}})
    {'id': 7}
    """
    is_wrapped = isinstance(obj, Mapping) and "payload" in obj and obj.keys() <= {"schema", "payload"}
    return obj["payload"] if is_wrapped else obj


def row_of(obj: object) -> object:
    """The row that an event is about. Anything else is its own row."""
    event = unwrapped(obj)
    return (event.get("after") or event.get("before") or {}) if _is_event(event) else event


def _is_event(obj: object) -> bool:
    return (
        isinstance(obj, Mapping) and "op" in obj and not obj.keys().isdisjoint(("after", "before", "source"))
    )


class ChangeEvents:
    """Field options name the row's columns. An object that is no event is read as a plain record."""

    def __init__(self, fields: InputFields, feedback: bool) -> None:
        self._fields, self._feedback, self._plain = fields, feedback, Rules(fields, feedback)
        self._conditions = [Condition(path, wanted) for path, wanted in fields.only]
        self._label, self._id = path_getter(fields.label_field), path_getter(fields.id_field)
        self._ts = path_getter(fields.ts_field)
        self._meta = {name: path_getter(name) for name in fields.meta_field}
        names = *fields.text_field, *fields.numeric_field, *fields.categorical_field
        self._content = {name: path_getter(name) for name in names}
        self._content_columns = {column for name in names for column in (name, steps_of(name)[0])}

    def screened(self, obj: object) -> object:
        event = unwrapped(obj)
        if event is None:
            return Skipped("It is a tombstone.")
        if not _is_event(event):
            # Debezium's own flattening leaves the row, and may mark a delete like this.
            is_deleted = isinstance(event, Mapping) and event.get("__deleted") in (True, "true")
            return self._change("d", {"before": event}) if is_deleted else self._plain.screened(event)
        op = event["op"]
        if op == "t" and self._feedback and not self._about_another_table(event, {}):
            message = "The table was truncated, and the model keeps its rows. Drop the model to forget them."
            return InvalidRecord("invalid_record", message, "op")
        if op in ("t", "m"):
            return Skipped("The event changes no row.")
        if op not in (*_WRITES, "d", TOMBSTONE):
            return InvalidRecord("invalid_field", f"op must be r, c, u or d, not {shown(op)}.", "op")
        return self._change(op, event)

    def _change(self, op: str, event: Row) -> object:
        side = "after" if op in _WRITES else "before"
        before, row = event.get("before"), event.get(side) or ({} if side == "before" else None)
        if not isinstance(row, Mapping):
            return InvalidRecord("invalid_field", f"{side} must be an object, not {shown(row)}.", side)
        if failed := self._about_another_table(event, row):
            return failed.skip()
        if side == "before":
            is_unknown = op == TOMBSTONE and is_blank(self._id(row)) and self._fields.id_field != KAFKA_KEY
            if is_unknown or not self._feedback or self._fields.no_ids:
                return Skipped("The row was deleted.")
            return self._withdrawn(row, event, None)
        before = before if isinstance(before, Mapping) else {}
        row = self._filled(row, before)
        if skip := self._why_not(row):
            # A whole image of the row before shows whether it can have been learned.
            was_not_learned = op == "c" or (self._has_content(before) and self._why_not(before))
            can_withdraw = self._feedback and not self._fields.no_ids and not was_not_learned
            return self._withdrawn(row, event, self._ts(row)) if can_withdraw else skip
        return {**row, **self._time(event, self._ts(row))}

    def _about_another_table(self, event: Row, row: Row) -> Condition | None:
        """Such a condition must never retract, since another table's ids are not ours."""
        about_event = (one for one in self._conditions if _is_about_the_event(one, row))
        return next((one for one in about_event if not one.holds(event)), None)

    def _why_not(self, row: Row) -> Skipped | None:
        """A column that is missing altogether is left for the parser to name: its option may be wrong."""
        for condition in self._conditions:
            if not _is_about_the_event(condition, row) and not condition.holds(row):
                return condition.skip()
        name = self._fields.label_field
        has_label_column = name in row or steps_of(name)[0] in row
        if (
            self._feedback
            and is_blank(self._label(row))
            and (has_label_column or self._fields.skip_unlabelled)
        ):
            return unlabelled()
        if not self._content_columns.isdisjoint(row) and not self._has_content(row):
            return Skipped("The row has no text.")
        return None

    def _has_content(self, row: Row) -> bool:
        return any(get(row) is not None for get in self._content.values())

    def _filled(self, row: Row, before: Row) -> Row:
        """A row whose text is not to be had becomes a label by id, so the ledger's copy stays."""
        absent = [name for name, value in row.items() if isinstance(value, str) and value == _UNAVAILABLE]
        if not absent:
            return row
        known = {name: before[name] for name in absent if before.get(name) not in (None, _UNAVAILABLE)}
        lost = set(absent) - known.keys()
        if not self._content_columns.isdisjoint(lost):
            lost |= self._content_columns
        return {name: value for name, value in {**row, **known}.items() if name not in lost}

    def _withdrawn(self, row: Row, event: Row, own_time: object) -> Withdrawn:
        meta = {name: get(row) for name, get in self._meta.items()}
        return Withdrawn({**meta, self._fields.id_field: self._id(row), **self._time(event, own_time)})

    def _time(self, event: Row, own: object) -> dict[str, object]:
        """The connector's clock follows the topic's order. Around a snapshot, the database's does not."""
        name = self._fields.ts_field
        return {name: (event.get("ts_ms") or None) if name == "ts" else own}


def _is_about_the_event(condition: Condition, row: Row) -> bool:
    first, *rest = steps_of(condition.path)
    # A column named `source` is common, and has no parts.
    return first in _OF_THE_EVENT and (
        first not in row or (bool(rest) and not isinstance(row[first], Mapping))
    )
