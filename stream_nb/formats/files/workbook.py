"""Workbooks: a sheet is read as the table that saving it as CSV would give, without losing digits."""

import csv
import io
import os
import re
import subprocess
import sys
import tempfile
import weakref
import zipfile
from collections.abc import Container, Iterator
from contextlib import suppress
from itertools import filterfalse, islice
from typing import IO, Any

import msgspec

from stream_nb.core.errors import InvalidRecord, StreamNBError
from stream_nb.core.records import label_text
from stream_nb.core.settings import FileOptions
from stream_nb.formats.files import sheet_dump
from stream_nb.formats.files.layout import Wanted, listed
from stream_nb.formats.files.rows import Dialect
from stream_nb.formats.files.spelling import EXPONENT
from stream_nb.formats.files.table import Header, Table, likeliest_header
from stream_nb.formats.files.text import Block, Text, Unit, in_blocks

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # of xlsx, xlsb and ods; of xls, and of any with a password

_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")
_MOST_MEMORY = 2 * 2**30
_OUT_OF_MEMORY = re.compile("memory allocation|MemoryError|capacity overflow|limit exceeded")
_EXACT = 2**53  # from here on, a cell's number has lost digits
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_NEAR = 512  # columns
_decode_row = msgspec.json.Decoder(tuple[int, dict[int, Any]]).decode


def chosen_sheet(text: Text, options: FileOptions, labelled: bool | None) -> "Sheet":
    """The one that --sheet names, or else the only visible one that has the columns."""
    dump = _Dump(text, options.sheet)
    if not dump.sheets:
        raise StreamNBError(
            f"Sheet {options.sheet!r} of {text.name} is empty. Check --sheet."
            if options.sheet
            else f"{text.name} has no visible sheet with anything in it. Name a hidden one with --sheet."
        )
    fitting, errors = [], []
    for name in dump.sheets:
        try:
            fitting.append(Sheet(dump, name, text.name, options, labelled))
        except StreamNBError as error:
            errors.append(error)
    if len(fitting) > 1:
        names = listed(str(sheet.sheet) for sheet in fitting)
        raise StreamNBError(f"{text.name} has records on the sheets {names}. Choose one with --sheet.")
    if not fitting:
        first, *others = dump.sheets
        more = f" That is its sheet {first!r}; --sheet can name {listed(others)}." if others else ""
        raise StreamNBError(f"{errors[0]}{more}")
    if errors:
        fitting[0].notices.append(f"{text.name}: reading the sheet {fitting[0].sheet!r}. See --sheet.")
    return fitting[0]


def _places(uses: dict[int, int]) -> dict[int, int]:
    """Far from the first column, one with a single cell holds a stray, and gets no place."""
    near = range(min(uses), min(uses) + _NEAR)
    far = sorted(column for column, cells in uses.items() if cells > 1 and column not in near)
    return {column: place for place, column in enumerate([*near, *far])}


class _Dump:
    """The rows of the sheets that have any, in a temporary file, so that the workbook is unpacked once."""

    def __init__(self, text: Text, sheet: str | None) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        with text.binary() as stream:
            if problem := _unpacked(stream, sheet, self._file):
                is_locked = _ENCRYPTED in text.opening
                raise StreamNBError(f"{text.name} {sheet_dump.LOCKED if is_locked else problem}")
        self.sheets: dict[str, tuple[range, dict[int, int]]] = {}  # its bytes, and the place of each column
        self._file.seek(0)
        start = end = 0
        for line in self._file:
            if line.startswith(b'["'):
                name, uses = msgspec.json.decode(line, type=tuple[str, dict[int, int]])
                if end > start:
                    self.sheets[name] = range(start, end), _places(uses)
                start = end + len(line)
            end += len(line)

    def rows(self, sheet: str) -> Iterator[tuple[int, list[Any], float]]:
        """Each row's number and cells, and the share of the sheet that has been read."""
        span, places = self.sheets[sheet]
        at = span.start
        while at in span:
            self._file.seek(at)  # several readers take turns
            at += len(line := self._file.readline())
            number, by_column = _decode_row(line)
            placed = {places[column]: cell for column, cell in by_column.items() if column in places}
            cells = list(map(placed.get, range(max(placed, default=-1) + 1)))
            yield number, cells, (at - span.start) / len(span)


def _unpacked(workbook: IO[bytes], sheet: str | None, output: IO[bytes]) -> str:
    """Runs `sheet_dump`, and returns what went wrong, or ""."""
    too_large = (
        f"needs over {_MOST_MEMORY // 2**30} GiB of memory to open. Delete any stray cells far from "
        "the table, name one sheet with --sheet, or save it as CSV."
    )
    # If it is no sound zip file, calamine will say what it is.
    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError, OSError):
        parts = zipfile.ZipFile(workbook).infolist()
        if sum(part.file_size for part in parts) > _MOST_MEMORY:
            return too_large
    os.lseek(workbook.fileno(), 0, os.SEEK_SET)  # the buffer's position is not the one that a child sees
    command = [sys.executable, "-P", sheet_dump.__file__, str(_MOST_MEMORY), sheet or ""]
    done = subprocess.run(command, stdin=workbook, stdout=output, stderr=subprocess.PIPE)
    said = done.stderr.decode(errors="replace").strip()
    if done.returncode == 0:
        return ""
    if _OUT_OF_MEMORY.search(said):
        return too_large
    if done.returncode == sheet_dump.REFUSED:
        return said
    cause = said.splitlines()[-1][:200] if said else f"its reader ended with code {done.returncode}"
    return f"could not be read ({cause}). Save it again, or as CSV."


class Sheet(Table):
    unit = "row"

    def __init__(
        self, dump: _Dump, sheet: str, name: str, options: FileOptions, labelled: bool | None
    ) -> None:
        self._dump, self.sheet, fields = dump, sheet, options.fields
        first = [(number, list(map(_spelled, cells))) for number, cells, _ in islice(dump.rows(sheet), 200)]
        sample = [cells for _, cells in first]
        columns, last, titles = list(options.columns), 0, 0
        if not columns:
            titles = likeliest_header(sample, list(Wanted(fields, labelled).flags))[1]
            last, sample = first[titles][0], sample[titles + 1 :]
            columns = [cell.strip() for cell in first[titles][1]]
        while columns and not columns[-1]:
            columns.pop()
        header = Header(columns, Dialect(",", len(columns)), last, titles)
        super().__init__(header, sample, name, options, labelled)

        wanted, places = Wanted(fields, labelled), self._places
        self._read = {place: field for field, some in places.items() for place in some}
        # Numbers and times are read by their values, whatever their format shows.
        self._by_value = self._columns_of({*wanted.numbers, fields.ts_field})
        # A number in a numeric field stays one, so that 1.234 is never taken for a text with two readings.
        others = {*fields.text_field, *fields.categorical_field, *fields.meta_field, *dict(fields.only)}
        others |= {fields.label_field, *fields.id_fields, fields.ts_field, fields.weight_field or ""}
        self._numbers = self._columns_of(set(fields.numeric_field) - others)
        ids = self._columns_of(wanted.ids)
        for _, cells, _ in dump.rows(sheet) if self.has_ids else ():
            for cell in (cells[at] for at in ids if at < len(cells)):
                if isinstance(cell, float) and abs(cell) >= _EXACT:
                    self.rounded_id = cell
                self.has_exponents |= isinstance(cell, str) and bool(EXPONENT.search(cell))

    def _columns_of(self, fields: Container[str]) -> list[int]:
        return [at for at, field in self._read.items() if field in fields]

    def blocks(self, text: Text, preview: bool) -> Iterator[Block | None]:
        return in_blocks(filterfalse(self._is_header, self._rows(text)))

    def _rows(self, text: Text) -> Iterator[Unit]:
        writer, width = csv.writer(line := io.StringIO()), len(self.columns)
        for number, typed, share in self._dump.rows(str(self.sheet)):
            text.reach(share)
            typed, unknown = typed[:width], list[str]()
            for at in [at for at, cell in enumerate(typed) if type(cell) is list]:
                value, shown = typed[at]
                if shown is None and at in self._read:
                    typed[at], unknown = None, [*unknown, self._read[at]]
                elif at in self._by_value:
                    typed[at] = value
            cells: list[Any] = [*map(_spelled, typed), *[""] * (width - len(typed))]
            if number <= self._header_end or not (unknown or any(map(str.strip, cells))):
                continue
            numbers = [at for at in self._numbers if at < len(typed) and isinstance(typed[at], float)]
            for at in numbers:
                cells[at] += "0" if _LIKE_THOUSANDS.fullmatch(cells[at]) else ""  # for a rejects file
            writer.writerow(cells)
            raw = line.getvalue().removesuffix("\r\n")
            line.seek(line.truncate(0))
            for at in numbers:
                cells[at] = typed[at]
            yield number, raw, _no_result(unknown[0]) if unknown else cells


def _no_result(field: str) -> InvalidRecord:
    remedy = "Recalculate the workbook in a spreadsheet, and save it."
    return InvalidRecord("invalid_field", f"{field} is a formula with no saved result. {remedy}", field)


def _spelled(cell: object) -> str:
    """
    >>> list(map(_spelled, (7.0, 0.1, True, 1234567890123.0, None, [7.0, '007'])))
    ['7', '0.1', 'true', '1234567890123', '', '007']
    """
    if isinstance(cell, list):
        return cell[1] or _spelled(cell[0])
    if isinstance(cell, str | bool):
        return label_text(cell)
    return "" if cell is None else repr(cell).removesuffix(".0")
