"""Arrow's typed columns as the values that JSON would hold."""

import base64
import math
import uuid
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType


def values_of(array: pa.Array, encoding: str = "utf-8") -> list[Any]:
    """Times become ISO 8601, durations seconds and NaN None. `encoding` is that of binary columns.

    >>> values_of(pa.array([[1.5, math.nan], None])), values_of(pa.array([1500], pa.timestamp("ms", "CET")))
    ([[1.5, None], None], ['1970-01-01T00:00:01.500Z'])
    """
    kind = array.type
    if types.is_dictionary(kind) and types.is_string_view(kind.value_type):  # Arrow cannot decode these
        return values_of(array.dictionary.cast(pa.large_string()).take(array.indices), encoding)
    if types.is_dictionary(kind):
        return values_of(array.dictionary_decode(), encoding)
    if isinstance(kind, pa.UuidType):
        return [cell and str(uuid.UUID(bytes=cell)) for cell in array.storage.to_pylist()]
    if isinstance(kind, pa.BaseExtensionType):
        return values_of(array.storage, encoding)
    if types.is_nested(kind):
        return _nested(array, encoding)
    if types.is_temporal(kind):
        return _temporal(array)
    if types.is_floating(kind):
        if kind != pa.float64():  # by way of its digits, so that 0.1 does not become 0.10000000149
            array = array.cast(pa.float32()).cast(pa.string()).cast(pa.float64())
        return [None if cell is None or math.isnan(cell) else cell for cell in array.to_pylist()]
    try:
        cells: list[Any] = array.to_pylist()
    except UnicodeDecodeError:
        return values_of(array.cast(pa.large_binary()), encoding)
    if types.is_decimal(kind):
        return [None if cell is None else int(cell) if cell == int(cell) else float(cell) for cell in cells]
    if "binary" in str(kind):  # Hive and Impala write text like this
        return [None if cell is None else _decoded(cell, encoding) for cell in cells]
    return cells


def _decoded(cell: bytes, encoding: str) -> object:
    try:
        return cell.decode(encoding)
    except UnicodeError:
        return {"base64": base64.b64encode(cell).decode()}  # an object, so that it never passes for text


def _temporal(array: pa.Array) -> list[Any]:
    kind = array.type
    if types.is_duration(kind):
        ticks = array.cast(pa.int64()).to_pylist()
        return [None if tick is None else tick / _PER_SECOND[kind.unit] for tick in ticks]
    # Arrow spells them, since Python's own times have neither nanoseconds nor years past 9999.
    is_moment = types.is_timestamp(kind)
    spelled = (array.cast(pa.timestamp(kind.unit)) if is_moment else array).cast(pa.string())
    zone = "Z" if is_moment and kind.tz else ""  # a time with a zone is stored in UTC
    cells = pc.replace_substring_regex(spelled, r"\.0+$", "").to_pylist()
    return [cell and cell.replace(" ", "T", 1) + zone for cell in cells]


def _nested(array: pa.Array, encoding: str) -> list[Any]:
    kind = array.type
    if types.is_map(kind):
        pairs = array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        return [
            None if cell is None else {str(key): item for key, item in map(dict.values, cell)}
            for cell in values_of(pairs, encoding)
        ]
    if isinstance(kind, _LISTS):
        flat, lengths = iter(values_of(array.flatten(), encoding)), pc.list_value_length(array).to_pylist()
        return [None if length is None else list(islice(flat, length)) for length in lengths]
    names, parts = [field.name for field in kind], (values_of(part, encoding) for part in array.flatten())
    rows = zip(array.is_valid().to_pylist(), *parts, strict=True)
    return [dict(zip(names, cells, strict=True)) if is_valid else None for is_valid, *cells in rows]
