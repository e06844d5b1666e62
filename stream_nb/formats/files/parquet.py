"""Parquet: each row is read as the JSON object that has its values."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import compress, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from stream_nb.core.columns import Columns
from stream_nb.core.errors import StreamNBError
from stream_nb.core.paths import steps_of
from stream_nb.core.settings import FileOptions
from stream_nb.formats.files.arrow_values import values_of
from stream_nb.formats.files.names import CONTENT_FIELDS, Wanted, as_spelled, is_prose
from stream_nb.formats.files.objects import SAMPLE, Objects
from stream_nb.formats.files.text import Block, Text

_MOST_ROWS = 2048  # that are decoded at a time
_BLOCK_BYTES = 2**20  # of those, about this much becomes Python objects at a time
_UNNAMED_INDEX = "__index_level_"  # pandas' name for it


class Parquet(Objects):
    unit = "row"

    def __init__(self, text: Text, options: FileOptions, labelled: bool | None) -> None:
        self._text, self._encoding = text, options.encoding
        self._large_ids: set[str] = set()  # id columns whose floats are too large to parse
        with self._opened() as file:
            self.schema: pa.Schema = file.schema_arrow
            self._index = _range_index(self.schema, file.metadata.num_rows)
        names = dict.fromkeys([*self._index, *self.schema.names])
        asked = Wanted(options.fields, labelled).flags
        self.columns = [name for name in names if name in asked or not name.startswith(_UNNAMED_INDEX)]
        fields = as_spelled(options.fields, self.columns)
        wanted = Wanted(fields, labelled)
        self._check(wanted.ids)

        sample = [row for _, _, rows in islice(self.blocks(text, preview=True), 2) for row in rows]
        if not fields.envelope:
            found = {name for name in wanted.flags if name in names or steps_of(name)[0] in names}
            found |= names.keys() & {"retract", *CONTENT_FIELDS}
            unread = (cell for row in sample[:200] for name, cell in row.items() if name not in found)
            has_prose = any(is_prose(cell) for cell in unread if isinstance(cell, str))
            if problem := wanted.lacking(self.columns, found, has_prose):
                raise StreamNBError(f"{text.name} {problem}.")
        if problem := self._choose_fields(sample[:SAMPLE], text.name, options, labelled):
            raise StreamNBError(problem)

    @contextmanager
    def _opened(self) -> Iterator[ParquetFile]:
        try:
            with self._text.binary() as stream:
                # With a buffer, pages are read one by one, and not a whole row group at once.
                yield ParquetFile(
                    stream, buffer_size=_BLOCK_BYTES, pre_buffer=False, page_checksum_verification=True
                )
        except (pa.ArrowException, OSError, UnicodeError) as error:
            cause = " ".join(str(error).split())[:200].rstrip(".")
            if self._text.opening.startswith(b"PARE") or "crypt" in cause.lower():
                raise StreamNBError(
                    f"{self._text.name} is encrypted. Write it again without a key."
                ) from None
            raise StreamNBError(
                f"{self._text.name} is a damaged or unfinished Parquet file ({cause}). Get it again."
            ) from None

    def _batches(self) -> Iterator[tuple[pa.RecordBatch, float]]:
        """Each with the share of the file that has been read."""
        with self._opened() as file:
            done, about = 0, file.metadata
            groups = [about.row_group(at) for at in range(about.num_row_groups)]
            widest = max((one.total_byte_size // max(one.num_rows, 1) for one in groups), default=0)
            size = max(1, min(_MOST_ROWS, _BLOCK_BYTES // max(widest, 1)))
            for at in range(len(groups)):  # one by one, or nested dictionaries could not be joined
                for batch in file.iter_batches(size, [at], use_threads=False):
                    done += len(batch)
                    yield batch, done / max(about.num_rows, done, 1)

    def _check(self, id_names: Sequence[str]) -> None:
        """Decode every page, so that a damaged file is refused whole, and look for ids that lost digits."""
        for batch, share in self._batches():
            self._text.reach(share)
            for name in id_names:
                if (place := self.schema.get_field_index(name)) >= 0:
                    self._check_ids(name, batch[place])

    def _check_ids(self, name: str, ids: pa.Array) -> None:
        ids = ids.dictionary_decode() if pa.types.is_dictionary(ids.type) else ids
        if ids.type in (pa.string(), pa.large_string()):
            self.has_exponents |= bool(pc.any(pc.match_substring(ids, "+")).as_py())
        elif ids.type in (pa.float32(), pa.float64()):
            largest = pc.max(pc.abs(ids)).as_py() or 0
            first_gap = 2 ** (24 if ids.type == pa.float32() else 53)
            if largest >= first_gap:
                self.rounded_id = largest
                self._large_ids.add(name)

    def blocks(self, text: Text, preview: bool) -> Iterator[Block]:
        done = 0
        for batch, share in self._batches():
            text.reach(share)
            # A value that is stored once for many rows makes a batch far larger than its part of the file.
            step = max(1, len(batch) * _BLOCK_BYTES // max(_decoded_size(batch), _BLOCK_BYTES))
            for start in range(0, len(batch), step):
                yield self._block(batch.slice(start, step), done + start)
            done += len(batch)

    def _block(self, batch: pa.RecordBatch, before: int) -> Block:
        found: dict[str, list[list[Any]]] = {}
        for name, array in zip(batch.schema.names, batch.columns, strict=True):
            if name in self.columns:
                found.setdefault(name, []).append(values_of(array, self._encoding))
        # Columns of one name make a list, which the parser joins if it is the text.
        columns: dict[str, list[Any]] = {
            name: some[0] if len(some) == 1 else list(map(list, zip(*some, strict=True)))
            for name, some in found.items()
        }
        filled = None
        if all(None in cells or "" in cells for cells in columns.values()):
            filled = [
                any(cell not in (None, "") for cell in row) for row in zip(*columns.values(), strict=True)
            ]
        for name in self._large_ids:
            columns[name] = [int(cell) if cell and cell.is_integer() else cell for cell in columns[name]]
        if "counts" in columns:  # as a struct, it has every row's keys in each row
            columns["counts"] = list(map(_without_nulls, columns["counts"]))
        for name, index in self._index.items():
            columns = {name: list(index[before : before + len(batch)]), **columns}
        numbers: Sequence[int] = range(before + 1, before + len(batch) + 1)
        if filled is not None:
            numbers = list(compress(numbers, filled))
            columns = {name: list(compress(cells, filled)) for name, cells in columns.items()}
        rows = Columns(columns)
        return numbers, rows.json_lines(), rows

    def _objects(self, block: Block) -> Sequence[object]:
        return block[2]

    def original(self, raw: str, cells: Any) -> object:
        return cells

    def typed_batches(self) -> Iterator[pa.RecordBatch]:
        """Every row, with the file's own types."""
        return (batch for batch, _ in self._batches())


def _decoded_size(batch: pa.RecordBatch) -> int:
    longest = 0
    for array in batch.columns:
        if pa.types.is_dictionary(array.type) and array.type.value_type in (pa.string(), pa.large_string()):
            longest += pc.max(pc.binary_length(array.dictionary)).as_py() or 0
    return int(batch.nbytes + longest * len(batch))


def _range_index(schema: pa.Schema, rows: int) -> dict[str, range]:
    """pandas stores an index of evenly spaced numbers as a note, and not as a column."""
    with suppress(KeyError, TypeError, ValueError):
        (index,) = schema.pandas_metadata["index_columns"]
        name, numbers = index["name"], range(index["start"], index["stop"], index["step"])
        # The note is out of date if another program has filtered the rows.
        if isinstance(name, str) and name not in schema.names and len(numbers) == rows:
            return {name: numbers}
    return {}


def _without_nulls(cell: object) -> object:
    return (
        {key: value for key, value in cell.items() if value is not None} if isinstance(cell, dict) else cell
    )
