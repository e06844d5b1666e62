"""Predictions as Parquet, written a row group at a time."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from stream_nb.cli.predictions import Formatter, Texts, cell_text
from stream_nb.core.errors import StreamNBError
from stream_nb.core.records import Label, label_text
from stream_nb.engine.routed_tags import Tags
from stream_nb.formats.files import FileBatch, RecordFile
from stream_nb.formats.files.layout import matches
from stream_nb.formats.files.parquet import Parquet
from stream_nb.python.prediction_columns import ARROW_TYPES, columns_of, label_lists, share_name
from stream_nb.scoring.tagged import Tagged

_GROUP_BYTES = 2**25  # held in memory before they are written as a row group
_FEATURE = {"feature": pa.string(), "kind": pa.string(), "count": pa.float64(), "weight": pa.float64()}


class _TypedRows:
    """A Parquet file's rows with their own types, by their numbers, which must rise."""

    def __init__(self, layout: Parquet) -> None:
        self._batches, self._start, self._end = layout.typed_batches(), 0, 0

    def take(self, numbers: Sequence[int]) -> pa.Table:
        places, parts = np.array(numbers) - 1, []
        while len(places):
            while places[0] >= self._end:
                self._batch = next(self._batches)
                self._start, self._end = self._end, self._end + len(self._batch)
            here, places = np.split(places, [np.searchsorted(places, self._end)])
            # Slices, since Arrow cannot `take` from every type.
            for run in np.split(here - self._start, np.flatnonzero(np.diff(here) > 1) + 1):
                parts.append(self._batch.slice(run[0], len(run)))
        return pa.Table.from_batches(parts)


class ParquetFormatter(Formatter):
    """Has the columns of CSV. Ids, labels and input keep their type where all are known to share it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        files = self._files
        typed = _shared_types(files)
        names = files[0].options.fields.id_fields if files else ()
        places = matches(names[0], self._columns) if len(names) == 1 else []
        ids = [typed.get(self._columns[at]) for at in places]
        is_numbered = len(ids) == 1 and ids[0] is not None and pa.types.is_signed_integer(ids[0])
        kinds = set(map(type, self._labels))
        self._label_kind = kinds.pop() if len(kinds) == 1 else str
        label = {int: pa.int64(), bool: pa.bool_()}.get(self._label_kind, pa.string())
        text, number = pa.string(), pa.float64()
        parts = dict.fromkeys(("gap", "prior", "remainder"), number) | {
            "features": pa.list_(pa.struct(_FEATURE))
        }
        of_labels = {"labels": pa.map_(text, pa.struct(parts))} if self._multi_label else {}
        types = {
            "id": pa.int64() if is_numbered else text,
            "label": label,
            "labels": pa.list_(label),
            "explanation": pa.struct({"runner_up": label, **parts, **of_labels}),
            **ARROW_TYPES,
            **dict.fromkeys(map(share_name, self._labels), number),
            **{f"input.{name}": kind for name, kind in typed.items()},
        }
        if self._routed:
            types |= {field.name: field.type for field in self._routed.table([]).schema}
        self._schema = pa.schema({name: types.get(name, text) for name in self._header()})
        self._typed = typed if self._keep_input else {}
        self._sink = io.BytesIO()  # standard output may be a pipe, and is written through the console
        self._held, self._held_bytes = list[pa.Table](), 0
        self._writer = ParquetWriter(self._sink, self._schema)
        self._source: tuple[Parquet, _TypedRows] | None = None

    def lines(self, tagged: Tags, batch: FileBatch | Texts) -> bytes:
        if isinstance(tagged, Tagged):
            columns = self._columns_of(tagged)
        else:
            assert self._routed
            columns = self._routed.table(tagged.predictions).columns
        if self._keep_input:
            columns += self._inputs(batch)
        arrays = [
            cells if isinstance(cells, pa.ChunkedArray) else pa.array(cells, field.type, from_pandas=True)
            for cells, field in zip(columns, self._schema, strict=True)
        ]
        self._held.append(pa.Table.from_arrays(arrays, schema=self._schema))
        self._held_bytes += self._held[-1].get_total_buffer_size()
        return self._written() if self._held_bytes >= _GROUP_BYTES else b""

    def end(self) -> bytes:
        last = self._written()
        self._writer.close()
        return last + self._drained()

    def _columns_of(self, tagged: Tagged) -> list[Any]:
        answers, probabilities = columns_of(tagged, self._labels)
        answers["label"] = list(map(self._label, tagged.labels))
        if self._schema.field("id").type == pa.string():
            answers["id"] = [None if name is None else str(name) for name in tagged.ids]
        if self._multi_label:
            answers["labels"] = [list(map(self._label, labels)) for labels in label_lists(tagged)]
        columns = [*answers.values(), *probabilities.T]
        if self._explain:
            given = (prediction.explanation for prediction in tagged.predictions)
            columns.append([one and one | {"runner_up": self._label(one["runner_up"])} for one in given])
        return columns

    def _written(self) -> bytes:
        if self._held:
            self._writer.write_table(pa.concat_tables(self._held))
        self._held, self._held_bytes = [], 0
        return self._drained()

    def _drained(self) -> bytes:
        written = self._sink.getvalue()
        self._sink.seek(0)
        self._sink.truncate()
        return written

    def _label(self, label: Label | None) -> Label | None:
        if label is None or type(label) is self._label_kind:
            return label
        if self._label_kind is not str:
            raise StreamNBError(f"The model has gained the class {label!r}, of another type. Tag again.")
        return label_text(label)

    def _inputs(self, batch: FileBatch | Texts) -> list[Any]:
        rows = (
            self._input(batch.original(at), lambda cell: None if cell is None else cell_text(cell))
            for at in range(len(batch.items))
        )
        columns: list[Any] = list(zip(*rows, strict=True))
        if self._typed and isinstance(batch, FileBatch) and isinstance(layout := batch.file.layout, Parquet):
            if not self._source or self._source[0] is not layout:
                self._source = layout, _TypedRows(layout)
            table = self._source[1].take(batch.lines)
            for name in self._typed:
                columns[self._columns.index(name)] = table[name]
        return columns


def _shared_types(files: Sequence[RecordFile]) -> dict[str, pa.DataType]:
    """The columns that every input has once, with one type. None unless all are Parquet."""
    schemas = [file.layout.schema for file in files if isinstance(file.layout, Parquet)]
    if not files or len(schemas) < len(files):
        return {}
    names = [name for name in files[0].layout.columns if all(one.names.count(name) == 1 for one in schemas)]
    types = {name: [schema.field(name).type for schema in schemas] for name in names}
    return {name: kinds[0] for name, kinds in types.items() if all(kind == kinds[0] for kind in kinds)}
