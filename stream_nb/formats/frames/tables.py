"""A pandas, Polars or Arrow frame as named columns, a step at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from stream_nb.core.errors import InvalidSetting
from stream_nb.formats.frames.cells import is_column, library_of


class Part(NamedTuple):
    """Some rows of a frame. The columns are still the library's own, and names may repeat."""

    rows: int
    names: list[str]
    columns: list[Any]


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
