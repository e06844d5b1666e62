"""Users' objects to checked records. A bad one comes back as its error, and keeps its place in the batch."""

import math
import numbers
import re
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, timedelta
from typing import Any

import msgspec

from stream_nb.errors import InvalidRecord, Reason, shown
from stream_nb.json_shape import depth
from stream_nb.records import Item, Label, Record, label_text
from stream_nb.settings import InputFields, Limits

KAFKA_KEY = "@key"
MAX_COUNT = 10**9  # sums must stay exact in the doubles of Redis scripts
MAX_MAGNITUDE = 1e100  # squares and their sums must stay finite

_LONGEST_NAME = 200  # characters of a field's name in an error
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECONDS_FROM = 1e11  # as seconds this is the year 5138; as milliseconds, 1973
_NUMBER = re.compile(r"[+-]?(\d++\.?\d*+|\.\d++)([eE][+-]?\d++)?", re.ASCII)
_OTHER_CONTENT = frozenset({"tokens", "counts", "numeric", "categorical"})
_OTHER_FEEDBACK = frozenset({"label_source", "retract"})
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}

_Getter = Callable[[Mapping[str, Any]], Any]


class RecordParser:
    """Without `feedback` it reads messages to tag, whose label, time, source and `retract` play no part."""

    def __init__(
        self, fields: InputFields | None = None, limits: Limits | None = None, *, feedback: bool = True
    ) -> None:
        self._feedback = feedback
        self._rare_fields = _OTHER_CONTENT | _OTHER_FEEDBACK if feedback else _OTHER_CONTENT
        self._fields = fields = fields or InputFields()
        self._limits = limits or Limits()
        self._ids_are_keys = fields.id_field == KAFKA_KEY and not fields.no_ids
        self._texts = [(name, path_getter(name)) for name in fields.text_field]
        self._numeric = [(name, path_getter(name)) for name in fields.numeric_field]
        self._categorical = [(name, path_getter(name)) for name in fields.categorical_field]
        self._label, self._id, self._ts = map(
            path_getter, (fields.label_field, fields.id_field, fields.ts_field)
        )
        names = (*fields.text_field, fields.label_field, fields.id_field, fields.ts_field)
        flat = len(names) == 4 and KAFKA_KEY not in names and not any("." in name for name in names)
        # Where the usual record has its parts. None stands for a part that is not read.
        self._flat_names: tuple[str | None, ...] | None = None
        if flat and not (self._numeric or self._categorical):
            label, ts = (fields.label_field, fields.ts_field) if feedback else (None, None)
            self._flat_names = (fields.text_field[0], label, None if fields.no_ids else fields.id_field, ts)

    def parse_json(self, raw: bytes | None, key: bytes | None = None) -> Item | None:
        """`raw` is None for a Kafka null: a retraction where the key is the id, and otherwise nothing."""
        if raw is None:
            return self.parse({"retract": True}, key) if self._ids_are_keys else None
        return self.parse(self.decode(raw), key)

    def decode(self, raw: bytes) -> object:
        """A JSON value, or the `InvalidRecord` that says why there is none."""
        if len(raw) > self._limits.max_record_bytes:
            return self._past("max_record_bytes", "The record", "bytes")
        if raw.count(b"[") + raw.count(b"{") > self._limits.max_nesting < depth(raw):
            return self._past("max_nesting", "The JSON", "levels of nesting")
        try:
            return msgspec.json.decode(raw.removeprefix(b"\xef\xbb\xbf"))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return InvalidRecord("invalid_json", f"Not valid JSON in UTF-8 ({error}).")

    def parse(self, obj: object, key: bytes | None = None) -> Item:
        """
        >>> RecordParser().parse({"text": "hello", "label": " ham "}).label
        'ham'
        >>> print(RecordParser().parse({"counts": {"a": -1}}))
        invalid_field: counts.a must be a whole number from 0 to 1,000,000,000, not -1.
        """
        if type(obj) is dict and self._flat_names and self._rare_fields.isdisjoint(obj):
            text_name, label_name, id_name, ts_name = self._flat_names
            text, label, id_, limits = obj.get(text_name), obj.get(label_name), obj.get(id_name), self._limits
            # The usual record needs no conversion, and is the same as `parse_fully` would make it.
            if (
                type(text) is str
                and (len(text) <= limits.max_record_bytes if text.isascii() else self._is_sound(text))
                and ts_name not in obj
                and (label is None or _is_plain(label, limits.max_label_length))
                and (id_ is None or _is_plain(id_, limits.max_id_length))
            ):
                return Record(text, label, id_)
        return self.parse_fully(obj, key)

    def parse_fully(self, obj: object, key: bytes | None = None) -> Item:
        if isinstance(obj, InvalidRecord):
            return obj
        if not isinstance(obj, Mapping):
            return InvalidRecord("invalid_record", f"A record must be an object, not {shown(obj)}.")
        record = Record()
        try:
            self._fill(record, obj, key)
            return record
        except InvalidRecord as error:
            error.id = record.id
            return error.with_traceback(None)
        except UnicodeError:
            return InvalidRecord("invalid_field", "A label, id, token or field name is not valid Unicode.")
        except ValueError:  # Python refuses to write an integer of thousands of digits
            return InvalidRecord("invalid_field", "A label, id or category is a number with too many digits.")

    def _is_sound(self, text: str) -> bool:
        try:
            return len(text.encode()) <= self._limits.max_record_bytes
        except UnicodeError:
            return False

    def _fill(self, record: Record, obj: Mapping[str, Any], key: bytes | None) -> None:
        fields = self._fields
        given_id = (key or b"").decode() if self._ids_are_keys else None if fields.no_ids else self._id(obj)
        if isinstance(record_id := self._name(fields.id_field, given_id, "max_id_length"), bool):
            raise _wrong(fields.id_field, "a string or an integer", record_id)
        record.id = record_id
        texts = [_text(name, value) for name, get in self._texts if (value := get(obj)) is not None]
        record.text = "\n".join(texts) if texts else None
        if self._feedback:
            record.label = self._name(fields.label_field, self._label(obj), "max_label_length")
            record.ts = _timestamp(fields.ts_field, self._ts(obj))
            record.auto = _is_auto(obj.get("label_source"))
            record.retract = _flag("retract", obj.get("retract"))
        size = len(record.text.encode()) if record.text else 0
        if self._numeric or self._categorical or not _OTHER_CONTENT.isdisjoint(obj):
            record.tokens = _tokens(obj.get("tokens"))
            record.counts = _entries(obj, "counts", [], _count)
            record.numeric = _entries(obj, "numeric", self._numeric, _number)
            record.categorical = _entries(obj, "categorical", self._categorical, _category)
            parts = (record.tokens, record.counts, record.numeric, record.categorical)
            size += sum(len(msgspec.json.encode(part)) for part in parts if part)
        if size > self._limits.max_record_bytes:
            raise self._past("max_record_bytes", "The record", "bytes")

    def _name(self, field: str, value: Any, limit: Reason) -> Label | None:
        """A label or an id. A blank one is missing."""
        if type(value) is not str:
            value = _scalar(value)
        if isinstance(value, str):
            value = value.strip() or None
        if value is None:
            return None
        if not isinstance(value, str | int):
            raise _wrong(field, "a string or an integer", value)
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            value = str(value)
        if len(str(value)) > getattr(self._limits, limit):
            raise self._past(limit, field, "characters", field)
        str(value).encode()
        name: Label = value
        return name

    def _past(self, limit: Reason, what: str, unit: str, field: str | None = None) -> InvalidRecord:
        return InvalidRecord(limit, f"{what} has over {getattr(self._limits, limit):,} {unit}.", field, limit)


def _is_plain(name: object, longest: int) -> bool:
    if type(name) is str:
        return 0 < len(name) <= longest and name.strip() is name and (name.isascii() or name.isprintable())
    return type(name) is int and 0 <= name < 10**18 and longest >= 18


def path_getter(path: str) -> _Getter:
    """Reads a dotted path. A field whose own name holds the dots comes first."""
    steps = path.split(".")

    def get(obj: Any) -> Any:
        if len(steps) == 1 or path in obj:
            return obj.get(path)
        for step in steps:
            if isinstance(obj, list) and step.isdecimal():
                obj = obj[int(step)] if int(step) < len(obj) else None
            else:
                obj = obj.get(step) if isinstance(obj, Mapping) else None
        return obj

    return get


def _wrong(field: str, expected: str, value: object) -> InvalidRecord:
    # The name may be the record's own, such as a token under `counts`, and so long or not even Unicode.
    name = field[:_LONGEST_NAME].encode(errors="backslashreplace").decode()
    return InvalidRecord("invalid_field", f"{name} must be {expected}, not {shown(value)}.", name)


def _scalar(value: Any) -> Any:
    """NumPy's scalars as Python's, and 7.0 as 7: a column of integers turns to floats when it has a gap."""
    if getattr(value, "shape", None) == ():
        value = value.item()
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value


def _text(field: str, value: Any) -> str:
    if isinstance(value, str):
        # Half an emoji, left by cutting a string short, is no reason to lose the message.
        return value.encode(errors="replace").decode()
    raise _wrong(field, "a string", value)


def _timestamp(field: str, value: Any) -> int | None:
    if value is None or (isinstance(value, str) and not (value := value.strip())):
        return None
    moment = value.astype("datetime64[us]").item() if type(value).__name__ == "datetime64" else _scalar(value)
    try:
        if isinstance(moment, str):
            compact_date = len(moment) == 8 and moment.startswith(("19", "20"))
            epoch = _NUMBER.fullmatch(moment) and not compact_date
            moment = float(moment) if epoch else datetime.fromisoformat(moment)
        if isinstance(moment, int | float) and not isinstance(moment, bool):
            unit = "milliseconds" if abs(moment) >= _MILLISECONDS_FROM else "seconds"
            moment = _EPOCH + timedelta(**{unit: moment})
        if isinstance(moment, date) and not isinstance(moment, datetime):
            moment = datetime(moment.year, moment.month, moment.day)
        if isinstance(moment, datetime):
            moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
            return (moment - _EPOCH) // timedelta(microseconds=1)
    except (ValueError, OverflowError):
        pass
    raise _wrong(field, "an ISO 8601 time, or epoch seconds or milliseconds", value)


def _is_auto(value: Any) -> bool:
    source = "" if value is None else str(value).strip().lower()
    if source not in ("", "human", "auto"):
        raise _wrong("label_source", "human or auto", value)
    return source == "auto"


def _flag(field: str, value: Any) -> bool:
    spelled = "" if value is None else str(_scalar(value)).strip().lower()
    if spelled not in _FLAGS:
        raise _wrong(field, "true or false", value)
    return _FLAGS[spelled]


def _tokens(value: Any) -> list[str] | None:
    if value is None:
        return None
    tokens = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(tokens, list | tuple) or not all(isinstance(token, str) for token in tokens):
        raise _wrong("tokens", "a list of strings", value)
    return list(map(str, tokens))


def _entries(
    obj: Mapping[str, Any], group: str, mapped: list[tuple[str, _Getter]], read: Callable[[str, Any], Any]
) -> dict[str, Any] | None:
    """The object under `group` together with the mapped fields, without their missing values."""
    given = obj.get(group)
    if given is not None and not isinstance(given, Mapping):
        raise _wrong(group, "an object", given)
    values = {str(name): read(f"{group}.{name}", value) for name, value in (given or {}).items()}
    values |= {name: value for name, get in mapped if (value := read(name, get(obj))) is not None}
    entries = {name: value for name, value in values.items() if value is not None}
    return entries if entries or given is not None else None


def _count(field: str, value: Any) -> int:
    count = _scalar(value)
    if type(count) is not int or not 0 <= count <= MAX_COUNT:
        raise _wrong(field, f"a whole number from 0 to {MAX_COUNT:,}", value)
    return count


def _number(field: str, value: Any) -> float | None:
    if value is None or (isinstance(value, str) and not (value := value.strip())):
        return None
    numeric = _NUMBER.fullmatch(value) if isinstance(value, str) else isinstance(value, numbers.Number)
    try:
        number = float(value) if numeric and not isinstance(value, bool) else math.nan
    except (OverflowError, TypeError):
        number = math.nan
    if not abs(number) <= MAX_MAGNITUDE:
        raise _wrong(field, f"a finite number of at most {MAX_MAGNITUDE:g}", value)
    return number


def _category(field: str, value: Any) -> str | None:
    category = _scalar(value)
    if category is None:
        return None
    if not isinstance(category, str | int | float) or category != category:
        raise _wrong(field, "a string, a number or a boolean", value)
    return label_text(category if isinstance(category, bool) else str(category)).strip() or None
