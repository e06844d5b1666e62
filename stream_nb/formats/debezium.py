"""Debezium's change events, whole or flattened, as feedback, such that the model follows the table."""

import base64
import re
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from stream_nb.core.errors import InvalidRecord, Skipped, shown
from stream_nb.core.paths import path_getter, steps_of
from stream_nb.core.records import Record, Withdrawal, label_text
from stream_nb.core.settings import KAFKA_KEY, InputFields
from stream_nb.formats.screening import Condition, Rules, is_blank, lacks_label, unlabelled

Columns = Mapping[str, Any]

LONGEST_DECIMAL = 500  # bytes, or 1,200 digits; turning bytes into digits takes quadratic time

# PostgreSQL's connector sends one of these for a long value that an update has left unchanged: in a text,
# an hstore, bytes, and arrays of texts, integers and UUIDs.
_PLACEHOLDER = "__debezium_unavailable_value"
_LEFT_OUT = (
    _PLACEHOLDER,
    f'{{"{_PLACEHOLDER}":"{_PLACEHOLDER}"}}',
    {_PLACEHOLDER: _PLACEHOLDER},
    base64.b64encode(_PLACEHOLDER.encode()).decode(),
    [_PLACEHOLDER],
    list(_PLACEHOLDER.encode()),
    ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"],
)
_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_SHORT_BASE64 = re.compile(r"([A-Za-z0-9+/]{4}){0,2}[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=")
_BASE64_OF_NO_NUMBER = re.compile(r"(?![+\d][\deE+]*$)([A-Za-z0-9+/=]{4})+")
_WRITES = ("r", "c", "u")  # read in a snapshot, created, updated
_MARKS = ("__op", "__deleted", "__ts_ms")  # what flattening can add to a row
_TOMBSTONE = "tombstone"


class Keyed(NamedTuple):
    """A Kafka message. `key` is from `key_of`, or its error. Without `names_ids` it is the row's id."""

    value: object
    key: object
    names_ids: bool


class Row(dict[str, Any]):
    """A row's values by the paths that options name, with the record that the parser is to fill in."""

    def __init__(self, cells: Columns, record: Record) -> None:
        super().__init__(cells)
        self.record = record


class _Change(NamedTuple):
    """`op` is None for an object with no sign of Debezium: a flattened row, or a plain record like one."""

    op: str | None
    event: Columns
    row: Columns
    before: Columns
    time: object
    has_schema: bool
    conditions: list[Condition]  # those of `--only` that are about the row


def row_of(obj: object) -> object:
    """The row that an event is about. Anything else is its own row."""
    event = _unwrapped(obj)
    return (event.get("after") or event.get("before") or {}) if _is_event(event) else event


def key_of(obj: object) -> object:
    """A message's key as its columns, or as a bare value. Raises `InvalidRecord`."""
    key = _unwrapped(obj)
    if not isinstance(key, Mapping):
        return key
    columns = {name: _plain(value) for name, value in key.items()}
    for name, value in () if _is_wrapped(obj) else columns.items():
        _refuse_undecoded(name, value, _SHORT_BASE64)
    return columns


def id_in(key: object) -> str | int | None:
    """
    >>> id_in({"ticket": 7}), id_in({"tenant": "acme", "ticket": 7}), id_in(None)
    (7, 'acme/7', None)
    """
    parts = list(key.values()) if isinstance(key, Mapping) else [key]
    if len(parts) == 1 and type(parts[0]) is int:
        return parts[0]
    return "/".join(map(_id_part, parts)) or None


class ChangeEvents:
    """Field options name the row's columns, and no other column is read."""

    def __init__(self, fields: InputFields, feedback: bool) -> None:
        self._fields, self._feedback, self._rules = fields, feedback, Rules(fields, feedback)
        conditions = self._rules.conditions
        self._on_event = [one for one in conditions if one.path.startswith(("source.", "__"))]
        self._conditions = [one for one in conditions if one not in self._on_event]
        self._content = *fields.text_field, *fields.numeric_field, *fields.categorical_field
        self._ids = [] if fields.no_ids else [path for path in fields.id_fields if path != KAFKA_KEY]
        self._label = fields.label_field if feedback else ""
        self._of_a_delete = *self._ids, *fields.meta_field
        more = (self._label, fields.ts_field, fields.weight_field) if feedback else ()
        paths = [*self._of_a_delete, *self._content, *filter(None, more)]
        paths += [one.path for one in self._conditions]
        self._paths = {path: (steps_of(path)[0], path_getter(path)) for path in paths}
        self._content_columns = {*self._content, *(self._paths[path][0] for path in self._content)}
        # What a decimal looks like that no schema explains, in each place where it would do harm.
        self._undecoded = dict.fromkeys((*self._ids, self._label, *fields.categorical_field), _SHORT_BASE64)
        numbers = (path for path in (*fields.numeric_field, fields.weight_field) if path)
        self._undecoded |= {path: _BASE64_OF_NO_NUMBER for path in numbers if path not in fields.optional}

    def screened(self, obj: object) -> object:
        message = obj if type(obj) is Keyed else Keyed(obj, None, True)
        try:
            change = self._change(message)
            return self._screened(change) if change else self._rules.screened(_unwrapped(message.value))
        except InvalidRecord as error:
            return error.with_traceback(None)

    def _change(self, message: Keyed) -> _Change | None:
        """None for a plain record that is no row, such as a retraction or a label by id."""
        event, has_schema = _unwrapped(message.value), _is_wrapped(message.value)
        before: object = None
        row: object
        if event is None:
            op, event, row, time = _TOMBSTONE, {}, {}, None
        elif _is_event(event):
            op, before, time = event["op"], event.get("before"), event.get("ts_ms")
            row = event.get("after") if op in _WRITES else before or {}
        elif not isinstance(event, Mapping):
            return None
        elif not event.keys().isdisjoint(_MARKS):
            op = "d" if event.get("__deleted") in (True, "true") else event.get("__op", "u")
            row, time = event, event.get("__ts_ms")
        elif self._content_columns.isdisjoint(event) or event.get("retract") is True:
            return None
        else:
            op, row, time = None, event, None if has_schema else event.get("ts")
        if op not in (*_WRITES, "d", "t", "m", _TOMBSTONE) and (op is not None or row is not event):
            raise InvalidRecord("invalid_field", f"op must be r, c, u or d, not {shown(op)}.", "op")
        if not isinstance(row, Mapping):
            side = "after" if op in _WRITES else "before"
            raise InvalidRecord("invalid_field", f"{side} must be an object, not {shown(row)}.", side)
        row = _with_key(row, message, op in ("d", _TOMBSTONE))
        conditions = [one for one in self._conditions if one.path != "op" or "op" in row]
        before = before if isinstance(before, Mapping) else {}
        return _Change(op, event, row, before, time, has_schema, conditions)

    def _screened(self, change: _Change) -> object:
        op, conditions = change.op, change.conditions
        for condition in self._on_event + [one for one in self._conditions if one not in conditions]:
            if not condition.holds(change.event):
                return condition.skip()  # and never a retraction, since another table's ids are not ours
        if op == "t" and self._feedback:
            message = "The table was truncated, and the model keeps its rows. Drop the model to forget them."
            return InvalidRecord("invalid_record", message, "op")
        if op in ("t", "m"):
            return Skipped("The event changes no row.")

        is_delete = op in ("d", _TOMBSTONE)
        if is_delete and (not self._feedback or self._fields.no_ids):
            return Skipped("The row was deleted.")
        cells, lost = self._cells(change, change.row, self._of_a_delete if is_delete else self._paths)
        nameless = next((path for path in self._ids if is_blank(cells.get(path))), None)
        if nameless and op == _TOMBSTONE:
            return Skipped("It is a tombstone that names no row.")
        if nameless and op and self._feedback:
            message = f"The event needs an id, and has no {nameless}. Name the table's key"
            return InvalidRecord("missing_id", f"{message}, or read the rows without ids.", "id", "id_field")
        if is_delete:
            return self._withdrawn(cells)

        has_id = not (nameless or self._fields.no_ids)
        if skip := self._why_not(cells, lost, conditions):
            can_withdraw = self._feedback and has_id and self._may_be_learned(change, cells.keys() | lost)
            return self._withdrawn(cells) if can_withdraw else skip
        if not _is_event(change.event) and str(change.row.get("label_source")).lower() == "auto":
            cells["label_source"] = "auto"  # as a tagger's self-training sends the row
        if not lost.isdisjoint((*self._content, self._label, *(one.path for one in conditions))):
            return self._incomplete(change, cells, lost, has_id)
        if self._feedback and has_id and len(self._content) > 1:
            return Row(cells, Record(checks=self._checks(cells, lost)))
        return cells

    def _cells(self, change: _Change, row: Columns, paths: Iterable[str]) -> tuple[dict[str, Any], set[str]]:
        """By path, the values in the columns that the row has; and the paths into columns left out."""
        cells, lost = {}, set()
        for path in paths:
            first, get = self._paths[path]
            if (column := path if path in row else first) not in row:
                continue
            value = row[column]
            if _is_left_out(value) and ((value := change.before.get(column)) is None or _is_left_out(value)):
                lost.add(path)
            elif column != path:
                cells[path] = get({column: _opened(column, value)})
            else:
                cells[path] = _plain(value)
                if not change.has_schema and path in self._undecoded:
                    _refuse_undecoded(path, value, self._undecoded[path])
        if self._fields.ts_field == "ts":
            # The connector's clock follows the topic's order. Around a snapshot, the database's does not.
            cells["ts"] = change.time or None
        return cells, lost

    def _why_not(self, cells: Columns, lost: set[str], conditions: list[Condition]) -> Skipped | None:
        """A column that is missing altogether is left for the parser to name: its option may be wrong."""
        for condition in conditions:
            if condition.path not in lost and not condition.holds(cells):
                return condition.skip()
        asks_for_a_label = self._label in cells or (self._fields.skip_unlabelled and self._label not in lost)
        if self._feedback and asks_for_a_label and lacks_label(cells.get(self._label), self._fields):
            return unlabelled()
        content = [cells[path] for path in self._content if path in cells]
        if content and lost.isdisjoint(self._content) and all(value is None for value in content):
            return Skipped("The row has no text.")
        return None

    def _may_be_learned(self, change: _Change, present: set[str]) -> bool:
        """A whole image of the row before can rule it out. So does the lack of a column of `--only`."""
        if change.op == "c" or any(one.path not in present for one in change.conditions):
            return False
        with suppress(InvalidRecord):
            old, lost = self._cells(change, change.before, self._paths)
            if any(old.get(path) is not None for path in self._content):
                return not self._why_not(old, lost, change.conditions)
        return True

    def _incomplete(self, change: _Change, cells: Columns, lost: set[str], has_id: bool) -> object:
        """A label by id, which the learner takes if the columns that did come are as it learned them."""
        lost_conditions = [one.path in lost for one in change.conditions]
        has_no_content = lost.issuperset(self._content)
        if self._label in lost:
            is_update = "u" in (change.event.get("op"), change.event.get("__op"))
            if is_update and has_no_content and all(lost_conditions):
                return Skipped("The update changes nothing that is read.")
        elif self._feedback and has_id and (has_no_content or not any(lost_conditions)):
            rest = {path: value for path, value in cells.items() if path not in self._content}
            return Row(rest, Record(checks=self._checks(cells, lost)))
        message = f"The event leaves out {min(lost)}, which is long. Set REPLICA IDENTITY FULL on the table."
        return InvalidRecord("missing_content", message, min(lost))

    def _checks(self, cells: Columns, lost: set[str]) -> tuple[int | None, ...]:
        try:
            texts = [None if path in lost else ascii(cells.get(path)) for path in self._content]
        except ValueError:  # Python refuses to write an integer of thousands of digits
            raise InvalidRecord("invalid_field", "A column is a number with too many digits.") from None
        return tuple(None if text is None else zlib.crc32(text.encode()) for text in texts)

    def _withdrawn(self, cells: Columns) -> Row:
        kept = (*self._of_a_delete, self._fields.ts_field)
        return Row({path: cells.get(path) for path in kept} | {"retract": True}, Withdrawal())


def _with_key(row: Columns, message: Keyed, is_delete: bool) -> Columns:
    """A tombstone, and a delete from some databases, name their row only in the key."""
    key = message.key
    if key is None or (message.names_ids and (row or not is_delete)):
        return row
    if isinstance(key, InvalidRecord):
        raise key
    if isinstance(key, Mapping):
        return {**(row or key), **({} if message.names_ids else {"id": id_in(key)})}
    return {"id": key, **row}  # a bare key is the primary key's value only where no column says otherwise


def _is_wrapped(obj: object) -> bool:
    return isinstance(obj, Mapping) and "payload" in obj and obj.keys() <= {"schema", "payload"}


def _unwrapped(obj: Any) -> Any:
    """Without the wrapper that Kafka Connect's JSON converter puts around values and keys.

    >>> price = {"field": "price", "name": _DECIMAL, "parameters": {"scale": "2"}}
    >>> _unwrapped({"schema": {"fields": [price]}, "payload": {"id": 7, "price": "BOI="}})
    {'id': 7, 'price': '12.50'}
    """
    return _typed(obj["payload"], obj.get("schema")) if _is_wrapped(obj) else obj


def _typed(value: object, schema: object) -> object:
    match value, schema:
        case str(), {"name": name, "parameters": {"scale": scale}} if name == _DECIMAL:
            return _decimal(value, scale)
        case dict(), {"fields": list(fields)}:
            named = {str(one.get("field")): one for one in fields if type(one) is dict and "name" in one}
            return value | {name: _typed(value[name], one) for name, one in named.items() if name in value}
    return value


def _decimal(encoded: Any, scale: Any) -> object:
    """As `decimal.handling.mode=string` writes it, or else an object, which no option takes for a value."""
    with suppress(ValueError, TypeError, OverflowError):
        raw = base64.b64decode(encoded, validate=True)
        if max(len(raw), abs(int(scale))) <= LONGEST_DECIMAL:
            return f"{Decimal(f'{int.from_bytes(raw, signed=True)}e{-int(scale)}'):f}"
    return {"unreadable": "decimal"}


def _plain(value: Any) -> Any:
    """A `numeric` column without a fixed scale brings each value's own."""
    is_decimal = type(value) is dict and value.keys() == {"scale", "value"}
    return _decimal(value["value"], value["scale"]) if is_decimal else value


def _refuse_undecoded(name: str, value: object, looks: re.Pattern[str]) -> None:
    if isinstance(value, str) and looks.fullmatch(value):
        remedy = "If that is a decimal in Base64, set decimal.handling.mode=string on the connector."
        raise InvalidRecord("invalid_field", f"{name} is {shown(value)}. {remedy}", name)


def _opened(column: str, value: Any) -> Any:
    """A column that a path leads into. One of type `json`, `jsonb` or `hstore` comes as text."""
    if isinstance(value, list) and all(isinstance(one, str) and one.startswith("{") for one in value):
        return [_opened(column, one) for one in value]
    try:
        return msgspec.json.decode(value) if isinstance(value, str) and value else value
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        message = f"A path leads into {column}, which must then be JSON, not {shown(value)}."
        raise InvalidRecord("invalid_field", message, column) from None


def _is_left_out(value: object) -> bool:
    return type(value) in (str, list, dict) and value in _LEFT_OUT


def _is_event(obj: Any) -> bool:
    """A flattened row may have columns named `op` and `source`, but its `source` has no parts."""
    if not (isinstance(obj, Mapping) and "op" in obj):
        return False
    return "after" in obj or "before" in obj or isinstance(obj.get("source"), Mapping)


def _id_part(value: object) -> str:
    if value is None or isinstance(value, str | int):
        return "" if value is None else label_text(value)
    return msgspec.json.encode(value).decode()
