"""The ways in which Python callers hold records: dicts, texts, (texts, labels) and data frames."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import zip_longest
from typing import Any

from stream_nb.errors import InvalidSetting
from stream_nb.settings import InputFields

_FRAME_STEP = 10_000
_MISSING = object()


def objects_of(records: Any, labels: Iterable[Any] | None, fields: InputFields) -> Iterator[object]:
    if isinstance(records, str | bytes | Mapping) or isinstance(labels, str):
        raise InvalidSetting("Give a list of records here. For a single one, use learn() or tag().")
    objects = _rows(records) if hasattr(records, "columns") else _cells(records)
    if labels is None:
        text = fields.text_field[0]
        return (
            x if type(x) is dict else {text: x} if type(x) is str else object_of(x, fields) for x in objects
        )
    if isinstance(records, Sized) and isinstance(labels, Sized) and len(records) != len(labels):
        raise InvalidSetting(f"There are {len(records)} texts but {len(labels)} labels.")
    return (_labelled(*pair, fields) for pair in zip_longest(objects, _cells(labels), fillvalue=_MISSING))


def object_of(record: Any, fields: InputFields) -> Any:
    if isinstance(record, str):
        return {fields.text_field[0]: record}
    if record is None:  # a gap in a column of texts
        return {}
    if hasattr(record, "dropna") and hasattr(record, "to_dict"):  # one row of a frame
        return record.dropna().to_dict()
    return record


def _labelled(record: Any, label: Any, fields: InputFields) -> object:
    if record is _MISSING or label is _MISSING:
        raise InvalidSetting("The texts and the labels differ in number.")
    record = object_of(record, fields)
    return {**record, fields.label_field: label} if isinstance(record, Mapping) else record


def _cells(values: Any) -> Iterable[Any]:
    """A pandas Series with None for each of its ways to say "missing"."""
    cells: Iterable[Any] = (
        values.astype(object).where(values.notna(), None) if hasattr(values, "notna") else values
    )
    return cells


def _rows(frame: Any) -> Iterator[dict[str, Any]]:
    if not hasattr(frame, "iloc"):
        raise InvalidSetting("Only pandas frames are read directly. Pass this one's rows as dicts.")
    names = list(map(str, frame.columns))
    for start in range(0, len(frame), _FRAME_STEP):
        part = frame.iloc[start : start + _FRAME_STEP]
        for row in zip(*(_cells(part.iloc[:, column]) for column in range(len(names))), strict=True):
            yield {name: value for name, value in zip(names, row, strict=True) if value is not None}
