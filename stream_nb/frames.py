"""The ways in which Python callers hold records: dicts, texts, (texts, labels) and data frames."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from itertools import islice
from typing import Any

from stream_nb.batch import Batch
from stream_nb.errors import InvalidSetting
from stream_nb.parsing import RecordParser
from stream_nb.settings import InputFields

_BATCH = 50_000  # records parsed at a time, which bounds the memory that a long iterator takes
_FRAME_STEP = 10_000
_NOT_A_LIST = "Give a list of records here. For a single one, use learn() or tag()."


def batches_of(records: Any, labels: Iterable[Any] | None, parser: RecordParser) -> Iterator[Batch]:
    if isinstance(labels, str):
        raise InvalidSetting(_NOT_A_LIST)
    objects = _objects(records)
    if isinstance(records, Sized) and isinstance(labels, Sized) and len(records) != len(labels):
        raise InvalidSetting(f"There are {len(records)} texts but {len(labels)} labels.")
    answers = None if labels is None else iter(_cells(labels))
    while True:
        some = list(islice(objects, _BATCH))
        theirs = None if answers is None else list(islice(answers, _BATCH))
        if theirs is not None and len(theirs) != len(some):
            raise InvalidSetting("The texts and the labels differ in number.")
        if not some:
            return
        yield _parsed(some, theirs, parser)


def with_originals(records: Any, parser: RecordParser) -> Iterator[tuple[Batch, Callable[[int], Any]]]:
    """Each batch, with a function that gives one of its records as a dict."""
    objects = _objects(records)
    while some := [object_of(record, parser.fields) for record in islice(objects, _FRAME_STEP)]:
        yield parser.parse_many(some), some.__getitem__


def _objects(records: Any) -> Iterator[Any]:
    if isinstance(records, str | bytes | Mapping):
        raise InvalidSetting(_NOT_A_LIST)
    return iter(_rows(records) if hasattr(records, "columns") else _cells(records))


def _parsed(records: list[Any], labels: list[Any] | None, parser: RecordParser) -> Batch:
    kinds = set(map(type, records))
    if kinds == {str}:
        return parser.parse_columns(records, labels)
    if kinds != {dict}:
        records = [object_of(record, parser.fields) for record in records]
    if labels is not None:
        name = parser.fields.label_field
        records = [
            {**record, name: label} if isinstance(record, Mapping) else record
            for record, label in zip(records, labels, strict=True)
        ]
    return parser.parse_many(records)


def object_of(record: Any, fields: InputFields) -> Any:
    if isinstance(record, str):
        return {fields.text_field[0]: record}
    if record is None:  # a gap in a column of texts
        return {}
    if hasattr(record, "dropna") and hasattr(record, "to_dict"):  # one row of a frame
        return record.dropna().to_dict()
    return record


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
