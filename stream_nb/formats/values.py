"""Single values of a record, as users give them, to checked ones. A bad one raises `InvalidRecord`."""

import math
import numbers
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from types import NoneType
from typing import Any

from stream_nb.core.errors import InvalidRecord, shown
from stream_nb.core.records import label_text

Reader = Callable[[str, Any], Any]  # from a field's name and its value
Entries = dict[str, Any] | None

MAX_COUNT = 10**9  # sums must stay exact in the doubles of Redis scripts
MAX_WEIGHT = 1000
MAX_MAGNITUDE = 1e100  # squares and their sums must stay finite
_LONGEST_NAME = 200  # characters of a field's name in an error
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECONDS_FROM = 1e11  # as seconds this is the year 5138; as milliseconds, 1973
_MICROSECONDS_FROM = 253_402_300_800_000  # as milliseconds this is the year 10000; as microseconds, 1978
_NANOSECONDS_FROM = 1000 * _MICROSECONDS_FROM
_NUMBER = re.compile(r"[+-]?(\d++\.?\d*+|\.\d++)([eE][+-]?\d++)?", re.ASCII)
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}


def wrong(field: str, expected: str, value: object) -> InvalidRecord:
    # The name may be the record's own, such as a token under `counts`, and so long or not even Unicode.
    name = field[:_LONGEST_NAME].encode(errors="backslashreplace").decode()
    return InvalidRecord("invalid_field", f"{name} must be {expected}, not {shown(value)}.", name)


def scalar(value: Any) -> Any:
    """NumPy's scalars as Python's, and 7.0 as 7: a column of integers turns to floats when it has a gap."""
    if getattr(value, "shape", None) == ():
        value = value.item()
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value


def sole(field: str, value: Any) -> Any:
    """Labelling tools export one value as a list of one.

    >>> sole("label", ["billing"]), sole("label", []), sole("label", "billing")
    ('billing', None, 'billing')
    """
    if not isinstance(value, list | tuple):
        return value
    if len(value) > 1:
        message = f"{field} is a list of {len(value):,}, {shown(value)}, and a record has one. Keep just one."
        raise InvalidRecord("invalid_field", message, field)
    return value[0] if value else None


def read_text(field: str, value: Any) -> str:
    """A list of strings is lines. In a chat export, a list with objects is one text in several styles.

    >>> read_text("text", ["A ", {"type": "bold", "text": "sure"}, " win"]), read_text("text", ["A", "win"])
    ('A sure win', 'A\\nwin')
    """
    if isinstance(value, list | tuple):
        parts = [part.get("text", part) if isinstance(part, Mapping) else part for part in value]
        if all(isinstance(part, str | None) for part in parts):
            is_styled = any(isinstance(part, Mapping) for part in value)
            value = ("" if is_styled else "\n").join(filter(None, parts))
    if isinstance(value, str):
        # Half an emoji, left by cutting a string short, is no reason to lose the message.
        return value.encode(errors="replace").decode()
    raise wrong(field, "a string", value)


def read_timestamp(field: str, value: Any) -> int | None:
    if value is None or (isinstance(value, str) and not (value := value.strip())):
        return None
    moment = value.astype("datetime64[us]").item() if type(value).__name__ == "datetime64" else scalar(value)
    try:
        if isinstance(moment, str):
            compact_date = len(moment) == 8 and moment.startswith(("19", "20"))
            epoch = _NUMBER.fullmatch(moment) and not compact_date
            moment = float(moment) if epoch else datetime.fromisoformat(moment)
        if isinstance(moment, int | float) and not isinstance(moment, bool):
            moment = _from_epoch(moment)
        if isinstance(moment, date) and not isinstance(moment, datetime):
            moment = datetime(moment.year, moment.month, moment.day)
        if isinstance(moment, datetime):
            moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
            return (moment - _EPOCH) // timedelta(microseconds=1)
    except (ValueError, OverflowError):
        pass
    raise wrong(field, "an ISO 8601 time, or an epoch time in seconds, ms, µs or ns", value)


def _from_epoch(number: float) -> datetime:
    """
    >>> {str(_from_epoch(1_700_000_000 * 1000**unit)) for unit in range(4)}
    {'2023-11-14 22:13:20+00:00'}
    """
    if abs(number) >= _MICROSECONDS_FROM:
        return _EPOCH + timedelta(microseconds=number // 1000 if abs(number) >= _NANOSECONDS_FROM else number)
    return _EPOCH + timedelta(**{"milliseconds" if abs(number) >= _MILLISECONDS_FROM else "seconds": number})


def is_auto(value: Any) -> bool:
    source = "" if value is None else str(value).strip().lower()
    if source not in ("", "human", "auto"):
        raise wrong("label_source", "human or auto", value)
    return source == "auto"


def read_flag(field: str, value: Any) -> bool:
    spelled = "" if value is None else str(scalar(value)).strip().lower()
    if spelled not in _FLAGS:
        raise wrong(field, "true or false", value)
    return _FLAGS[spelled]


def read_tokens(value: Any) -> list[str] | None:
    if value is None:
        return None
    tokens = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(tokens, list | tuple) or not all(isinstance(token, str) for token in tokens):
        raise wrong("tokens", "a list of strings", value)
    return list(map(str, tokens))


def read_entries(group: str, obj: Mapping[str, Any], read: Reader) -> Entries:
    """The object under `group`, without its missing values."""
    if (given := obj.get(group)) is None:
        return None
    if not isinstance(given, Mapping):
        raise wrong(group, "an object", given)
    entries = {str(name): read(f"{group}.{name}", value) for name, value in given.items()}
    return {name: value for name, value in entries.items() if value is not None}


def read_count(field: str, value: Any) -> int:
    count = scalar(value)
    if type(count) is not int or not 0 <= count <= MAX_COUNT:
        raise wrong(field, f"a whole number from 0 to {MAX_COUNT:,}", value)
    return count


def read_number(field: str, value: Any) -> float | None:
    if value is None or (isinstance(value, str) and not (value := value.strip())):
        return None
    numeric = _NUMBER.fullmatch(value) if isinstance(value, str) else isinstance(value, numbers.Number)
    try:
        number = float(value) if numeric and not isinstance(value, bool) else math.nan
    except (OverflowError, TypeError):
        number = math.nan
    if not abs(number) <= MAX_MAGNITUDE:
        raise wrong(field, f"a finite number of at most {MAX_MAGNITUDE:g}", value)
    return number


def read_weight(field: str, value: Any) -> int | None:
    """
    >>> [read_weight("w", value) for value in (3, 3.0, " 3.0 ", "", None)]
    [3, 3, 3, None, None]
    """
    with suppress(InvalidRecord):
        if (number := read_number(field, value)) is None:
            return None
        if number.is_integer() and 1 <= number <= MAX_WEIGHT:
            return int(number)
    raise wrong(field, f"a whole number from 1 to {MAX_WEIGHT:,}", value)


def read_category(field: str, value: Any) -> str | None:
    category = scalar(sole(field, value))
    if category is None:
        return None
    if not isinstance(category, str | int | float) or category != category:
        raise wrong(field, "a string, a number or a boolean", value)
    return label_text(category if isinstance(category, bool) else str(category)).strip() or None


def iso_time(microseconds: int) -> str:
    """
    >>> iso_time(1_500_000)
    '1970-01-01T00:00:01.500000+00:00'
    """
    # A time zone can carry a time just past the year 1 or 9999.
    first, last = (moment.replace(tzinfo=UTC) - _EPOCH for moment in (datetime.min, datetime.max))
    return (_EPOCH + max(first, min(timedelta(microseconds=microseconds), last))).isoformat()


def is_plain(name: object, longest: int) -> bool:
    if type(name) is str:
        return 0 < len(name) <= longest and name.strip() is name and (name.isascii() or name.isprintable())
    return type(name) is int and 0 <= name < 10**18 and longest >= 18


def odd_names(names: list[Any], longest: int) -> set[int]:
    """Where a column of labels or ids has something that is neither plain nor None."""
    kinds = set(map(type, names))
    if kinds <= {NoneType}:
        return set()
    if kinds == {str} and all(names) and max(map(len, names)) <= longest:
        joined = "".join(names)
        if (joined.isascii() or joined.isprintable()) and list(map(str.strip, names)) == names:
            return set()
    return {at for at, name in enumerate(names) if not (name is None or is_plain(name, longest))}
