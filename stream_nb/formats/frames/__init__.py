"""The ways in which Python callers hold records: dicts, texts, (texts, labels), columns and data frames."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from itertools import chain, islice, repeat
from typing import Any

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidSetting
from stream_nb.core.paths import steps_of
from stream_nb.core.settings import InputFields
from stream_nb.formats.frames.cells import cells_of, is_column, plain
from stream_nb.formats.frames.tables import Part, is_frame, parts_of
from stream_nb.formats.parsing import RecordParser
from stream_nb.formats.values import scalar

CONTENT_NAMES = ("tokens", "counts", "numeric", "categorical")  # a record's content, besides its text

_BATCH = 50_000  # records parsed at a time, which bounds the memory that a long iterator takes
_WHOLE_ROWS = 10_000  # likewise, where every column of a frame is read
_NOT_A_LIST = "Give a list of records here. For a single one, use learn() or tag()."
_UNEVEN = "The texts and the labels differ in number."


def batches_of(records: Any, labels: Iterable[Any] | None, parser: RecordParser) -> Iterator[Batch]:
    if isinstance(labels, str):
        raise InvalidSetting(_NOT_A_LIST)
    steps = _steps(records, _BATCH, parser.fields)
    answers = None if labels is None else _labels(labels)
    if isinstance(records, Sized) and isinstance(labels, Sized) and len(records) != len(labels):
        raise InvalidSetting(f"There are {len(records)} texts but {len(labels)} labels.")
    for some in steps:
        size = some.rows if isinstance(some, Part) else len(some)
        # After a short list there are no more records, so a label too many is found before it is learned.
        asked = size + (isinstance(some, list) and size < _BATCH)
        theirs = None if answers is None else list(islice(answers, asked))
        if theirs is not None and len(theirs) != size:
            raise InvalidSetting(_UNEVEN)
        yield _parsed_part(some, theirs, parser) if isinstance(some, Part) else _parsed(some, theirs, parser)
    if answers is not None and list(islice(answers, 1)):
        raise InvalidSetting(_UNEVEN)


def with_originals(records: Any, parser: RecordParser) -> Iterator[tuple[Batch, Callable[[int], Any]]]:
    """Each batch, with a function that gives one of its records as a dict."""
    fields = parser.fields
    for step in _steps(records, _WHOLE_ROWS, fields):
        some = _rows(step, fields) if isinstance(step, Part) else [object_of(one, fields) for one in step]
        yield parser.parse_many(some), some.__getitem__


def object_of(record: Any, fields: InputFields) -> Any:
    if isinstance(record, str):
        return {fields.text_field[0]: record}
    if record is None:  # a gap in a column of texts
        return {}
    if hasattr(record, "dropna") and hasattr(record, "to_dict"):  # one row of a pandas frame
        return plain(record.dropna().to_dict(), bool(fields.envelope))
    return record


def _steps(records: Any, size: int, fields: InputFields) -> Iterator[Part | list[Any]]:
    if isinstance(records, str | bytes | Mapping):
        raise InvalidSetting(_NOT_A_LIST)
    if is_frame(records):
        return (part for part in parts_of(records, size) if part.rows)
    objects = _cells(records, bool(fields.envelope))
    return iter(lambda: list(islice(objects, size)), [])


def _cells(values: Any, keeps_nulls: bool = False) -> Iterator[Any]:
    if not is_column(values):
        cells: Iterator[Any] = iter(values)
        return cells
    by_place = getattr(values, "iloc", values)
    steps = (by_place[start : start + _BATCH] for start in range(0, len(values), _BATCH))
    return chain.from_iterable(cells_of(step, keeps_nulls) for step in steps)


def _labels(labels: Any) -> Iterator[Any]:
    def sole_column(part: Part) -> list[Any]:
        if len(part.columns) != 1:
            raise InvalidSetting(f"The labels are a frame of {len(part.columns)} columns. Give one column.")
        return cells_of(part.columns[0])

    if is_frame(labels):
        return chain.from_iterable(map(sole_column, parts_of(labels, _BATCH)))
    return _cells(labels)


def _parsed(records: list[Any], labels: list[Any] | None, parser: RecordParser) -> Batch:
    kinds = set(map(type, records))
    if kinds == {str}:
        return parser.parse_columns(records, labels and _whole(labels))
    if kinds != {dict}:
        records = [object_of(record, parser.fields) for record in records]
    if labels is not None:
        name = parser.fields.label_field
        records = [
            {**record, name: label} if isinstance(record, Mapping) else record
            for record, label in zip(records, labels, strict=True)
        ]
    return parser.parse_many(records)


def _parsed_part(part: Part, labels: list[Any] | None, parser: RecordParser) -> Batch:
    """Only the columns that an option names are converted, and the usual ones never become rows."""
    fields = parser.fields
    if fields.envelope:
        return _parsed(_rows(part, fields), labels, parser)
    read = _names_read(fields)
    places = [at for at, name in enumerate(part.names) if name in read]
    part = Part(part.rows, [part.names[at] for at in places], [part.columns[at] for at in places])
    columns = dict(zip(part.names, part.columns, strict=True))
    text, label, id_, ts = usual = (
        fields.text_field[0],
        fields.label_field,
        fields.id_fields[0],
        fields.ts_field,
    )
    are_distinct = len(columns) == len(places) and len(set(usual)) == len(usual)
    if not (are_distinct and text in columns and columns.keys() <= set(usual)):
        return _parsed(_rows(part, fields), labels, parser)
    if labels is None and label in columns:
        labels = cells_of(columns[label])
    return parser.parse_columns(
        cells_of(columns[text]),
        labels and _whole(labels),
        _whole(cells_of(columns[id_])) if id_ in columns else None,
        cells_of(columns[ts]) if ts in columns else None,
    )


def _names_read(fields: InputFields) -> set[str]:
    paths = (
        *(*fields.text_field, *fields.numeric_field, *fields.categorical_field, *fields.meta_field),
        *(fields.label_field, *fields.id_fields, fields.ts_field, fields.weight_field or "label_source"),
        *(path for path, _ in fields.only),
    )
    return {*paths, *(steps_of(path)[0] for path in paths), *CONTENT_NAMES, "label_source", "retract"}


def _whole(names: list[Any]) -> list[Any]:
    """A column of integers turns to floats when it has a gap. As integers, they take the fast path."""
    return list(map(scalar, names)) if float in set(map(type, names)) else names


def _rows(part: Part, fields: InputFields) -> list[dict[str, Any]]:
    """In a change event a null differs from an absent column, and a null `payload` is a tombstone."""
    columns = [cells_of(column, bool(fields.envelope)) for column in part.columns]
    rows, names = zip(*columns, strict=True) if columns else repeat((), part.rows), part.names
    if not any(None in cells for cells in columns):
        return list(map(dict, map(zip, repeat(names), rows)))
    kept = "payload" if fields.envelope else None
    return [
        {name: cell for name, cell in zip(names, row, strict=True) if cell is not None or name == kept}
        for row in rows
    ]
