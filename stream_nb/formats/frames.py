"""The ways in which Python callers hold records: dicts, texts, (texts, labels), columns and data frames.

pandas, Polars and Arrow are recognised by what their objects have, so none is imported for a caller who does
not use it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from datetime import datetime
from decimal import Decimal
from email.message import Message
from itertools import chain, islice, repeat
from types import NoneType
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from stream_nb.core.batch import Batch
from stream_nb.core.columns import Columns
from stream_nb.core.errors import InvalidSetting
from stream_nb.core.paths import steps_of
from stream_nb.core.settings import InputFields
from stream_nb.formats.labels import CHANGES
from stream_nb.formats.mail import mail_object
from stream_nb.formats.parsing import RecordParser
from stream_nb.formats.values import scalar

CONTENT_NAMES = ("tokens", "counts", "numeric", "categorical")  # a record's content, besides its text

_BATCH = 50_000  # records parsed at a time, which bounds the memory that a long iterator takes
_WHOLE_ROWS = 10_000  # likewise, where every column of a frame is read
_NOT_A_LIST = "Give a list of records here. For a single one, use learn() or tag()."
_UNEVEN = "The texts and the labels differ in number."
_PLAIN = frozenset({str, int, bool, NoneType, datetime})
_PANDAS_GAPS = ("NAType", "NaTType")


class Part(NamedTuple):
    """Some rows of a frame. The columns are still the library's own, and names may repeat."""

    rows: int
    names: list[str]
    columns: list[Any]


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
    if isinstance(record, bytes | Message):
        return mail_object(record, fields)
    if record is None:  # a gap in a column of texts
        return {}
    if hasattr(record, "dropna") and hasattr(record, "to_dict"):  # one row of a pandas frame
        return plain(record.dropna().to_dict(), fields.has_events)
    return record


def _steps(records: Any, size: int, fields: InputFields) -> Iterator[Part | list[Any]]:
    if isinstance(records, str | bytes | Mapping | Message):
        raise InvalidSetting(_NOT_A_LIST)
    if is_frame(records):
        return (part for part in parts_of(records, size) if part.rows)
    objects = _cells(records, fields.has_events)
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
    if fields.has_events:
        return _parsed(_rows(part, fields), labels, parser)
    read = _names_read(fields)
    places = [at for at, name in enumerate(part.names) if name in read]
    part = Part(part.rows, [part.names[at] for at in places], [part.columns[at] for at in places])
    if not places or len(set(part.names)) < len(places):
        return _parsed(_rows(part, fields), labels, parser)
    columns = dict(zip(part.names, map(cells_of, part.columns), strict=True))
    columns |= {} if labels is None else {fields.label_field: labels}
    for name in columns.keys() & {fields.label_field, *fields.id_fields}:
        columns[name] = _whole(columns[name])
    return parser.parse_many(Columns(columns))


def _names_read(fields: InputFields) -> set[str]:
    paths = (
        *(*fields.text_field, *fields.numeric_field, *fields.categorical_field, *fields.meta_field),
        *(fields.label_field, *fields.id_fields, fields.ts_field, fields.weight_field or "label_source"),
        *(path for path, _ in fields.only),
    )
    return {
        *paths,
        *(steps_of(path)[0] for path in paths),
        *CONTENT_NAMES,
        "label_source",
        "retract",
        *CHANGES,
    }


def _whole(names: list[Any]) -> list[Any]:
    """A column of integers turns to floats when it has a gap. As integers, they take the fast path."""
    return list(map(scalar, names)) if float in set(map(type, names)) else names


def _rows(part: Part, fields: InputFields) -> list[dict[str, Any]]:
    """In a change event a null differs from an absent column, and a null `payload` is a tombstone."""
    columns = [cells_of(column, fields.has_events) for column in part.columns]
    rows, names = zip(*columns, strict=True) if columns else repeat((), part.rows), part.names
    if not any(None in cells for cells in columns):
        return list(map(dict, map(zip, repeat(names), rows)))
    kept = "payload" if fields.has_events else None
    return [
        {name: cell for name, cell in zip(names, row, strict=True) if cell is not None or name == kept}
        for row in rows
    ]


def is_frame(thing: Any) -> bool:
    """Raises for a frame that cannot be read, which would otherwise pass for a list of its column names."""
    if library_of(thing) == "polars" and hasattr(thing, "collect"):
        raise InvalidSetting("This frame is lazy. Call .collect() on it, and pass the result.")
    if is_column(thing):
        return False
    is_stream = hasattr(thing, "__arrow_c_stream__") and not hasattr(type(thing), "dtype")
    if _is_pandas(thing) or _is_polars(thing) or is_stream:
        return True
    if hasattr(thing, "columns") or hasattr(thing, "to_table"):
        raise InvalidSetting(
            f"A {type(thing).__name__} is not read directly. Pass it as a pandas, Polars or Arrow frame."
        )
    return False


def parts_of(frame: Any, rows: int) -> Iterator[Part]:
    """Even an empty frame gives one part."""
    if not (_is_pandas(frame) or _is_polars(frame) or hasattr(frame, "num_rows")):
        for table in _gathered(frame, rows):
            yield from parts_of(table, rows)
        return
    for start in range(0, len(frame) or 1, rows):
        if _is_pandas(frame):
            some = frame.iloc[start : start + rows]
            names, columns = some.columns, [column for _, column in some.items()]
        elif _is_polars(frame):
            some = frame.slice(start, rows)
            names, columns = some.columns, some.get_columns()
        else:
            some = frame.slice(start, rows)
            names, columns = some.column_names, some.columns
        yield Part(min(rows, len(frame) - start), list(map(str, names)), columns)


def holds_numbers(column: Any) -> bool:
    """Whether its type is one of numbers or booleans."""
    if library_of(column) == "polars":
        return bool(column.dtype.is_numeric()) or str(column.dtype) == "Boolean"
    if library_of(column) == "pyarrow":
        return str(column.type).startswith(("int", "uint", "float", "halffloat", "double", "decimal", "bool"))
    return getattr(column.dtype, "kind", "O") in "biuf"


def _is_pandas(frame: Any) -> bool:
    return hasattr(frame, "iloc") and hasattr(frame, "columns") and not hasattr(type(frame), "compute")


def _is_polars(frame: Any) -> bool:
    return library_of(frame) == "polars" and hasattr(frame, "get_columns")


def _gathered(stream: Any, rows: int) -> Iterator[Any]:
    """A stream's record batches as tables of about that many rows, since each becomes a commit."""
    import pyarrow as pa

    reader = pa.RecordBatchReader.from_stream(stream)
    waiting, size, is_first = [], 0, True
    for batch in reader:
        waiting.append(batch)
        if (size := size + len(batch)) >= rows:
            yield pa.Table.from_batches(waiting, reader.schema)
            waiting, size, is_first = [], 0, False
    if size or is_first:
        yield pa.Table.from_batches(waiting, reader.schema)


def library_of(thing: object) -> str:
    """The package that defines its class, or the base of its class.

    >>> library_of(np.zeros(1)), library_of([])
    ('numpy', '')
    """
    packages = (kind.__module__.partition(".")[0] for kind in type(thing).__mro__)
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow", "numpy")), "")


def is_column(thing: Any) -> bool:
    if hasattr(type(thing), "columns"):
        return False
    if isinstance(thing, np.ndarray):
        return thing.ndim == 1
    is_typed = hasattr(thing, "isna") or hasattr(thing, "is_null")
    return is_typed and hasattr(thing, "__len__") and library_of(thing) != ""


def cells_of(column: Any, keeps_nulls: bool = False) -> list[Any]:
    """A struct has a null for each field that a dict would lack, so these go, unless it `keeps_nulls`.

    >>> cells_of(np.array([1.5, np.nan])), cells_of(np.array([{"a": np.array([1]), "b": np.nan}]))
    ([1.5, None], [{'a': [1]}])
    """
    cells = _listed(column)
    if (kinds := set(map(type, cells))) <= _PLAIN:
        return cells
    if kinds <= _PLAIN | {float}:
        return [cell if cell == cell else None for cell in cells]
    return [plain(cell, keeps_nulls) for cell in cells]


def plain(value: Any, keeps_nulls: bool = False) -> Any:
    """
    >>> [plain(value) for value in (Decimal("7.00"), Decimal("NaN"), np.float32("nan"), np.datetime64("NaT"))]
    [7, None, None, None]
    """
    if type(value) in _PLAIN:
        return value
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(part, keeps_nulls) for part in value]
    if isinstance(value, dict):
        parts = {name: plain(part, keeps_nulls) for name, part in value.items()}
        return parts if keeps_nulls else {name: part for name, part in parts.items() if part is not None}
    if isinstance(value, Decimal):
        if value.is_nan():
            return None
        # Databases hold ids as decimals of up to 38 digits, which a float would round.
        is_whole = value.is_finite() and value.adjusted() < 100 and value == int(value)
        return int(value) if is_whole else float(value)
    if isinstance(value, UUID):
        return str(value)
    is_gap = value != value if isinstance(value, float) else type(value).__name__ in _PANDAS_GAPS
    return None if is_gap else value


def _listed(column: Any) -> list[Any]:
    """Arrow's types are read as in a Parquet file. So are pandas' times, which is much faster."""
    if isinstance(column, np.ndarray):
        return list(column.tolist())
    if library_of(column) == "polars":
        if column.dtype.is_integer() or str(column.dtype) in ("String", "Object"):
            return list(column.to_list())
        column = column.to_arrow()
    is_arrow = library_of(column) == "pyarrow"
    if not (is_arrow or hasattr(column.dtype, "pyarrow_dtype") or getattr(column.dtype, "kind", "") == "M"):
        return list(column.astype(object).tolist())
    import pyarrow as pa

    from stream_nb.formats.files.arrow_values import values_of

    arrays = column if is_arrow else pa.array(column)
    return [cell for array in getattr(arrays, "chunks", [arrays]) for cell in values_of(array)]
