"""Predictions as a frame, with the columns of `tag --output-format csv`."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa

from stream_nb.core.errors import InvalidSetting
from stream_nb.core.records import Label, label_text
from stream_nb.core.settings import InputFields
from stream_nb.formats.frames import holds_numbers, is_column, is_frame, library_of, parts_of
from stream_nb.python.prediction_columns import ARROW_TYPES, FIELDS, columns_of, label_lists, share_name
from stream_nb.scoring.tagged import Tagged

_AFTER_THE_LABEL = {name: ARROW_TYPES.get(name, "string") for name in FIELDS[2:]}


def check_frame(frame: Any) -> None:
    if not (is_frame(frame) or (is_column(frame) and library_of(frame) != "numpy")):
        raise InvalidSetting(
            f"tag_frame takes a pandas, Polars or Arrow frame or column, not a {type(frame).__name__}. "
            "Use tag_many for that."
        )


class PredictionColumns:
    """Gathers batches. `classes` have a column of probabilities, and so do any that come later."""

    def __init__(self, classes: Sequence[Label], probabilities: bool, multi_label: bool) -> None:
        self._classes, self._probabilities = list(classes), probabilities
        self._ids: list[str | int | None] = []
        self._labels: list[Label | None] = []
        self._lists: list[list[Label]] | None = [] if multi_label else None
        shares = {share_name(label): "float64" for label in classes if probabilities}
        self._tables = [pa.schema(_AFTER_THE_LABEL | shares).empty_table()]

    def add(self, tagged: Tagged) -> None:
        self._ids += tagged.ids
        self._labels += tagged.labels
        if self._lists is not None:
            self._lists += label_lists(tagged)
        seen = {share_name(label): label for part in tagged.parts for label in part.ranking[0]}
        classes = seen if self._probabilities else {}
        columns, shares = columns_of(tagged, list(classes.values()))
        columns |= zip(classes, shares.T, strict=True)
        types = _AFTER_THE_LABEL | dict.fromkeys(classes, "float64")
        arrays = {name: pa.array(columns[name], kind, from_pandas=True) for name, kind in types.items()}
        self._tables.append(pa.table(arrays))

    def like(self, frame: Any, fields: InputFields) -> Any:
        table = pa.concat_tables(self._tables, promote_options="default")
        if self._lists is not None:
            ends = pa.array(accumulate(map(len, self._lists), initial=0), pa.int32())
            lists = pa.ListArray.from_arrays(ends, _typed(list(chain(*self._lists)), self._classes))
            table = table.add_column(len(_AFTER_THE_LABEL), "labels", lists)
        table = table.add_column(0, "label", _typed(self._labels, self._classes))
        table = table.add_column(0, "id", _typed(self._ids, _example_ids(frame, fields)))
        return frame_like(frame, table)


def frame_like(frame: Any, table: Any) -> Any:
    """An Arrow table as a frame of the same library, under the same index."""
    if library_of(frame) == "polars":
        import polars

        return polars.from_arrow(table)
    if library_of(frame) == "pandas":
        import pandas

        # Without these, one gap would turn a column of integers into floats.
        with_gaps = {pa.int64(): pandas.Int64Dtype(), pa.bool_(): pandas.BooleanDtype()}
        tagged = table.to_pandas(types_mapper=with_gaps.get)
        return tagged.set_axis(frame.index) if hasattr(frame, "iloc") else tagged
    if isinstance(frame, pa.RecordBatch):
        return pa.record_batch([column.combine_chunks() for column in table.columns], schema=table.schema)
    return table


def _typed(names: Sequence[Label | None], examples: Iterable[Label]) -> Any:
    """Integers or booleans if all are, and otherwise text. `examples` give an empty column its type.

    >>> _typed([1, None], []).to_pylist(), _typed([1], ["a"]).to_pylist(), str(_typed([], [True]).type)
    ([1, None], ['1'], 'bool')
    """
    kinds = {*map(type, names), *map(type, examples)} - {type(None)}
    if kinds in ({int}, {bool}):
        return pa.array(names, pa.int64() if int in kinds else pa.bool_())
    texts = names if kinds <= {str} else [None if name is None else label_text(name) for name in names]
    return pa.array(texts, pa.string())


def _example_ids(frame: Any, fields: InputFields) -> list[int]:
    """A number, if the frame has a column of numeric ids. A stream has been read to its end by now."""
    if not (hasattr(frame, "__len__") and is_frame(frame)):
        return []
    _, names, columns = next(parts_of(frame, 1))
    name, *others = fields.id_fields
    return [0] if not others and name in names and holds_numbers(columns[names.index(name)]) else []
