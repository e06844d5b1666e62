"""Parquet: each row is read as the JSON object that has its values."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import compress, islice, takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from stream_nb.core.columns import Columns
from stream_nb.core.errors import StreamNBError
from stream_nb.core.paths import steps_of
from stream_nb.core.settings import FileOptions
from stream_nb.formats.files.arrow_values import values_of
from stream_nb.formats.files.layout import Wanted, as_spelled, is_prose, listed
from stream_nb.formats.files.objects import SAMPLE, Objects
from stream_nb.formats.files.text import Block, Text

_MOST_ROWS = 2048  # that are decoded at a time
_BLOCK_BYTES = 2**20  # of those, about this much becomes Python objects at a time
_MOST_BYTES = 2**25  # that those rows could take, if each had the longest values of their row group
_UNNAMED_INDEX = "__index_level_"  # pandas' name for it
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Parquet(Objects):
    unit = "row"

    def __init__(self, text: Text, options: FileOptions, labelled: bool | None) -> None:
        super().__init__(text.name, options, labelled)
        self._text = text
        self._large_ids: set[str] = set()  # id columns whose floats are too large to parse
        self._left_out: list[str] = []
        self._int96 = "us"  # as nanoseconds, times after 2262 would wrap round
        with self._opened() as file:
            self._stored = stored = list[str](file.schema_arrow.names)
            self._index = _range_index(file.schema_arrow, file.metadata.num_rows)
            leaves = range(file.metadata.num_columns)
        with self._opened(as_dictionaries=leaves) as file:
            self._batch_sizes = [_batch_size(file, at) for at in range(file.num_row_groups)]
        folders = [*takewhile(lambda name: "=" in name, Path(text.path).absolute().parent.parts[::-1])][::-1]
        self.partition = "/".join(folders)
        self._constants = {name: value for name, value in map(_partition, folders) if name not in stored}

        names = dict.fromkeys([*self._index, *stored, *self._constants])
        asked = Wanted(options.fields, labelled).flags
        self.columns = [name for name in names if name in asked or not name.startswith(_UNNAMED_INDEX)]
        wanted = Wanted(as_spelled(options.fields, self.columns), labelled)
        found = {name for name in wanted.known if name in names or steps_of(name)[0] in names}
        read = {*found, *(steps_of(name)[0] for name in found)}
        while heavy := self._check(wanted.ids, set() if options.fields.has_events else set(stored) - read):
            self._left_out += heavy
        self.columns = [name for name in self.columns if name not in self._left_out]
        with self._opened() as file:
            self.schema: pa.Schema = file.schema_arrow

        sample = [row for _, _, rows in islice(self.blocks(text, preview=True), 2) for row in rows]
        unread = (cell for row in sample[:200] for name, cell in row.items() if name not in found)
        has_prose = any(is_prose(cell) for cell in unread if isinstance(cell, str))
        if not options.fields.has_events and (problem := wanted.lacking(self.columns, found, has_prose)):
            raise StreamNBError(f"{text.name} {problem}.")
        if problem := self._choose_fields(sample[:SAMPLE]):
            raise StreamNBError(problem)
        if self._left_out:
            left_out = f"leaving out {listed(self._left_out)}, which no option names"
            self.notices.append(f"{text.name}: {left_out}. It unpacks to over 100 times the file's size.")

    @contextmanager
    def _opened(self, as_dictionaries: Iterable[int] = ()) -> Iterator[ParquetFile]:
        try:
            with self._text.binary() as stream:
                yield ParquetFile(
                    stream,
                    read_dictionary=as_dictionaries,
                    coerce_int96_timestamp_unit=self._int96,
                    page_checksum_verification=True,
                    buffer_size=_BLOCK_BYTES,  # so that pages are read one by one, and not a whole row group
                    pre_buffer=False,
                )
        except MemoryError:
            raise StreamNBError(f"{self._text.name} has a row that does not fit in memory.") from None
        except (pa.ArrowException, OSError, UnicodeError) as error:
            cause = " ".join(str(error).split())[:200].rstrip(".")
            problem = f"is a damaged or unfinished Parquet file ({cause}). Get it again."
            if self._text.opening.startswith(b"PARE") or "crypt" in cause.lower():
                problem = "is encrypted. Write it again without a key."
            raise StreamNBError(f"{self._text.name} {problem}") from None

    def _batches(self) -> Iterator[tuple[pa.RecordBatch, float]]:
        """Each with the share of the file that has been read."""
        kept = [name for name in self._stored if name not in self._left_out] if self._left_out else None
        with self._opened() as file:
            done, rows = 0, file.metadata.num_rows
            # Row groups come one by one, or nested dictionaries could not be joined.
            for at, size in enumerate(self._batch_sizes):
                for batch in file.iter_batches(size, [at], kept, use_threads=False):
                    done += len(batch)
                    yield batch, done / max(rows, done, 1)

    def _check(self, ids: Sequence[str], unread: set[str]) -> list[str]:
        """Decode every page, so that a damaged file is refused whole, and settle how ids and times are read.

        Stops once the `unread` columns have taken far more room than the file, and returns the largest.
        """
        with self._text.binary() as stream:
            room = 2 * _MOST_BYTES + 100 * stream.seek(0, io.SEEK_END)
        sizes, has_far_times = Counter[str](), False
        for batch, share in self._batches():
            self._text.reach(share)
            for name, array in zip(batch.schema.names, batch.columns, strict=True):
                has_far_times |= any(map(_is_past_nanoseconds, _leaves(array)))
                if name in unread:
                    sizes[name] += _decoded_size(array)
                elif name in ids:
                    self._check_ids(name, array)
            room += 1024 * len(batch)
            if (total := sizes.total()) > room:
                return [name for name, size in sizes.items() if size * len(sizes) >= total]
        self._int96 = "us" if has_far_times else "ns"
        return []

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
            size = max(sum(map(_decoded_size, batch.columns)), _BLOCK_BYTES)
            step = max(1, len(batch) * _BLOCK_BYTES // size)
            for start in range(0, len(batch), step):
                yield self._block(batch.slice(start, step), done + start)
            done += len(batch)

    def _block(self, batch: pa.RecordBatch, before: int) -> Block:
        found: dict[str, list[list[Any]]] = {}
        for name, array in zip(batch.schema.names, batch.columns, strict=True):
            if name in self.columns:
                found.setdefault(name, []).append(values_of(array, self._options.encoding))
        # Columns of one name make a list, which the parser joins if it is the text.
        columns: dict[str, list[Any]] = {
            name: some[0] if len(some) == 1 else list(map(list, zip(*some, strict=True)))
            for name, some in found.items()
        }
        filled = None
        if all(None in cells or "" in cells for cells in columns.values()):
            rows = zip(*columns.values(), strict=True)
            filled = [any(cell not in (None, "") for cell in row) for row in rows]
        for name in self._large_ids:
            columns[name] = [int(cell) if cell and cell.is_integer() else cell for cell in columns[name]]
        if "counts" in columns:  # as a struct, it has every row's keys in each row
            columns["counts"] = [
                {key: n for key, n in cell.items() if n is not None} if isinstance(cell, dict) else cell
                for cell in columns["counts"]
            ]
        for name, index in self._index.items():
            columns = {name: list(index[before : before + len(batch)]), **columns}
        numbers: Sequence[int] = range(before + 1, before + len(batch) + 1)
        if filled is not None:
            numbers = list(compress(numbers, filled))
            columns = {name: list(compress(cells, filled)) for name, cells in columns.items()}
        # A row's text is the same wherever its file lies, so that a stored position finds it again.
        constants = {name: [value] * len(numbers) for name, value in self._constants.items()}
        return numbers, Columns(columns).json_lines(), Columns(columns | constants)

    def _objects(self, block: Block) -> Sequence[object]:
        return block[2]

    def original(self, raw: str, cells: Any) -> object:
        return cells

    def typed_batches(self) -> Iterator[pa.RecordBatch]:
        """Every row, with the file's own types."""
        return (batch for batch, _ in self._batches())


def _batch_size(file: ParquetFile, at: int) -> int:
    """The rows of a group to decode at a time. Open the file as dictionaries, so repeats cost nothing."""
    group, most = file.metadata.row_group(at), 1
    usual = max(1, min(_MOST_ROWS, _BLOCK_BYTES * group.num_rows // max(group.total_byte_size, 1)))
    for place in range(group.num_columns):
        chunk, longest = group.column(place), max(8, file.schema.column(place).length)
        if chunk.physical_type == "BYTE_ARRAY" and "DICTIONARY" in str(chunk.encodings):
            batches = file.iter_batches(min(usual, 64), [at], [chunk.path_in_schema], use_threads=False)
            leaves = (leaf for batch in batches for array in batch.columns for leaf in _leaves(array))
            known = (leaf.dictionary for leaf in leaves if pa.types.is_dictionary(leaf.type))
            with suppress(pa.ArrowNotImplementedError, StopIteration):  # it turned to deltas, or is empty
                longest = pc.max(_lengths(next(filter(len, known)))).as_py()
        if "DELTA_BYTE_ARRAY" in chunk.encodings:  # each value may repeat the one before it
            longest = max(longest, min(chunk.total_uncompressed_size, _BLOCK_BYTES // 2))
        most += longest * chunk.num_values
    return int(max(1, min(usual, _MOST_BYTES * group.num_rows // most)))


def _leaves(array: pa.Array) -> Iterator[pa.Array]:
    """The flat arrays that a column is made of, in the order in which Parquet stores them."""
    if isinstance(array, pa.ExtensionArray):
        yield from _leaves(array.storage)
    elif pa.types.is_nested(array.type):
        for part in array.flatten() if pa.types.is_struct(array.type) else [array.values]:
            yield from _leaves(part)
    else:
        yield array


def _lengths(values: pa.Array) -> pa.Array:
    return pc.binary_length(values.cast(pa.large_binary()))


def _decoded_size(array: pa.Array) -> int:
    repeated = (leaf for leaf in _leaves(array) if pa.types.is_dictionary(leaf.type))
    sizes = (pc.sum(_lengths(one.dictionary).take(one.indices)).as_py() or 0 for one in repeated)
    return int(array.nbytes + sum(sizes))


def _is_past_nanoseconds(leaf: pa.Array) -> bool:
    is_time = leaf.type == pa.timestamp("us")
    return bool(is_time and (pc.max(pc.abs(leaf.cast(pa.int64()))).as_py() or 0) >= 2**63 // 1000)


def _partition(folder: str) -> tuple[str, object]:
    """
    >>> _partition("team=Billing%2FRefund"), _partition("year=2026"), _partition("zip=01234")
    (('team', 'Billing/Refund'), ('year', 2026), ('zip', '01234'))
    """
    name, value = map(unquote, folder.encode(errors="replace").decode().split("=", 1))
    return name, None if value == _NULL_PARTITION else int(value) if _INTEGER.fullmatch(value) else value


def _range_index(schema: pa.Schema, rows: int) -> dict[str, range]:
    """pandas stores an index of evenly spaced numbers as a note, and not as a column."""
    with suppress(KeyError, TypeError, ValueError):
        (index,) = schema.pandas_metadata["index_columns"]
        name, numbers = index["name"], range(index["start"], index["stop"], index["step"])
        # The note is out of date if another program has filtered the rows.
        if isinstance(name, str) and name not in schema.names and len(numbers) == rows:
            return {name: numbers}
    return {}
