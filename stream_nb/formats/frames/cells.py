"""A column of pandas, Polars, Arrow or NumPy as a list of plain values, with None for a missing one.

Each library is recognised by what its objects have, so none is imported for a caller who does not use it.
"""

from datetime import datetime
from decimal import Decimal
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np

_PLAIN = frozenset({str, int, bool, NoneType, datetime})
_PANDAS_GAPS = ("NAType", "NaTType")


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
    if library_of(column) != "pyarrow" and not _is_typed_by_arrow(column.dtype):
        return list(column.astype(object).tolist())
    import pyarrow as pa

    from stream_nb.formats.files.arrow_values import values_of

    arrays = column if library_of(column) == "pyarrow" else pa.array(column)
    return [cell for array in getattr(arrays, "chunks", [arrays]) for cell in values_of(array)]


def _is_typed_by_arrow(dtype: Any) -> bool:
    return hasattr(dtype, "pyarrow_dtype") or getattr(dtype, "kind", "") == "M"
