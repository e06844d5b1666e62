"""A script that turns the workbook on standard input into lines of JSON, for each sheet in turn.

A line `[number, {column: cell}]` is a row, and `[name, {column: how many cells}]` ends a sheet. A cell is its
value, or `[value, shown]` where its format pads it with zeros, or `[value, null]` for a formula that has no
result.

calamine holds a whole sheet in memory, with its empty cells, and ends the process if that does not fit. So
this runs in a process of its own, under a limit. It imports nothing from the package, to start quickly.
"""

import posixpath
import re
import sys
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from typing import IO, Any, NoReturn
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import msgspec
from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

REFUSED = 10  # the exit code that goes with a message for the user
LOCKED = "is protected by a password. Save a copy without one."

_Rows = Iterator[tuple[int, dict[int, Any]]]

_BUILT_IN = {str(number): "d" for number in (*range(14, 23), 45, 47)} | {"46": "[h]"}  # formats of times
_NOT_DIGITS = re.compile(r'"([^"]*)"|\\(.)|[_*].|\[(?![hms]+\])[^\]]*\]', re.IGNORECASE)  # in a format
_PADDED = re.compile(r"[-+/() ]*00[-/() 0]*")
_ESCAPE = re.compile("_x00([0-9A-Fa-f]{2})_")


class Xlsx:
    """Reads a row at a time, and with what calamine does not tell: formats, and formulas without a result."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._names = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        book = self._tree("workbook.xml")
        self._space = book.tag.removesuffix("workbook")
        links = {link.get("Id"): link.get("Target", "") for link in self._tree("_rels/workbook.xml.rels")}
        self._sheets = {
            sheet.get("name"): links[value]
            for sheet in book.iterfind("{*}sheets/*")
            for key, value in sheet.items()
            if key.endswith("}id")
        }
        flags = {key for part in book for key, value in part.items() if value in ("1", "true")}
        # Programs that cannot calculate store a 0 for each formula, and ask the spreadsheet to do it.
        self._is_uncalculated, self._from_1904 = "fullCalcOnLoad" in flags, "date1904" in flags
        self._strings = list(map(self._text, self._elements("sharedStrings.xml", "si")))
        codes = _BUILT_IN | {
            code.get("numFmtId", ""): code.get("formatCode", "")
            for codes in self._elements("styles.xml", "numFmts")
            for code in codes
        }
        styles = (style for styles in self._elements("styles.xml", "cellXfs") for style in styles)
        self._formats = {str(at): codes.get(style.get("numFmtId", ""), "") for at, style in enumerate(styles)}

    def _open(self, part: str) -> IO[bytes]:
        return self._archive.open(self._names[posixpath.normpath(posixpath.join("/xl", part))[1:].lower()])

    def _tree(self, part: str) -> Element:
        return ElementTree.parse(self._open(part)).getroot()

    def _elements(self, part: str, tag: str) -> Iterator[Element]:
        if tag != "row" and f"xl/{part.lower()}" not in self._names:
            return
        tag = self._space + tag
        for _, element in ElementTree.iterparse(self._open(part)):
            if element.tag == tag:
                yield element
                element.clear()

    def _text(self, element: Element) -> str:
        """Its own text and that of its runs, without the hints for pronouncing it."""
        plain, run = self._space + "t", self._space + "r"
        parts = (
            part.text if part.tag == plain else part.tag == run and part.findtext(plain) for part in element
        )
        return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), "".join(part for part in parts if part))

    def rows(self, sheet: str) -> _Rows:
        number = 0
        for row in self._elements(self._sheets[sheet], "row"):
            number, column, cells = int(row.get("r", number + 1)), 0, {}
            for cell in row.findall(self._space + "c"):
                column = _column(cell.get("r", "").rstrip("0123456789")) or column + 1
                cells[column] = self._value(cell)
            yield number, cells

    def _value(self, cell: Element) -> object:
        kind, stored = cell.get("t", "n"), cell.findtext(self._space + "v")
        if cell.find(self._space + "f") is not None and kind != "inlineStr":
            if kind == "n" and stored == "0" and self._is_uncalculated:
                return [0.0, None]
            if stored is None or not (stored or kind == "str"):
                return ["", None]
        if kind == "inlineStr":
            return "".join(map(self._text, cell.findall(self._space + "is")))
        if not stored or kind == "e":
            return ""
        if kind == "n":
            return self._number(float(stored), self._formats.get(cell.get("s", ""), ""))
        if kind == "s":
            return self._strings[int(stored)]
        return stored not in ("0", "false") if kind == "b" else stored

    def _number(self, number: float, code: str) -> object:
        digits = _digits(code)
        with suppress(OverflowError):
            if re.search(r"\[[hms]", digits):
                return timedelta(milliseconds=round(number * 86_400_000))
            if re.search("[dmyhs]", digits):
                # Spreadsheets count a 29 February 1900, which there never was.
                start = datetime(1904, 1, 1) if self._from_1904 else datetime(1899, 12, 30 + (number < 60))
                moment = start + timedelta(milliseconds=round(number * 86_400_000))
                return moment.time() if number < 1 else moment.date() if number.is_integer() else moment
        if _PADDED.fullmatch(digits) and number.is_integer() and 0 <= number < 2**53:
            return [number, _shown(int(number), code)]
        return number


@cache
def _column(letters: str) -> int:
    """
    >>> _column("A"), _column("XFD")
    (1, 16384)
    """
    return _column(letters[:-1]) * 26 + int(letters[-1], 36) - 9 if letters else 0


@cache
def _digits(code: str) -> str:
    """A format for numbers above zero, without its fixed text and colours."""
    return _NOT_DIGITS.sub("", code).partition(";")[0].lower()


def _shown(number: int, code: str) -> str:
    r"""
    >>> _shown(123, "00000"), _shown(12345, r'"T0-"00\-00;@')
    ('00123', 'T0-123-45')
    """
    places = _digits(code).count("0")
    padded = f"{number:0{places}}"
    digits = iter([padded[: len(padded) - places + 1], *padded[len(padded) - places + 1 :]])
    parts = re.compile(f"{_NOT_DIGITS.pattern}|0|;.*", re.IGNORECASE)
    return parts.sub(lambda part: next(digits) if part[0] == "0" else part[1] or part[2] or "", code)


def dump(wanted: str | None, most_bytes: int) -> None:
    book, xlsx = CalamineWorkbook.from_filelike(sys.stdin.buffer), None
    if zipfile.is_zipfile(sys.stdin.buffer):
        archive = zipfile.ZipFile(sys.stdin.buffer)
        xlsx = Xlsx(archive) if "xl/workbook.xml" in archive.namelist() else None
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    else:
        names = [_named([sheet.name for sheet in sheets], wanted)]
    for name in names:
        uses = Counter[int]()
        for number, cells in xlsx.rows(name) if xlsx else _other_rows(book, name):
            cells = {column: cell for column, cell in cells.items() if cell != ""}
            uses.update(cells.keys())
            has_something = any(not isinstance(cell, str) or cell.strip() for cell in cells.values())
            if has_something and (most_bytes := most_bytes - _write([number, cells])) < 0:
                raise MemoryError  # a text is stored once, however many cells have it
        _write([name, dict(uses)])


def _other_rows(book: CalamineWorkbook, name: str) -> _Rows:
    sheet = book.get_sheet_by_name(name)
    for number, row in enumerate(sheet.iter_rows() if sheet.start else (), 1):
        yield number, {column: cell for column, cell in enumerate(row) if cell != ""}


def _named(names: list[str], wanted: str) -> str:
    found = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    if not (name := wanted if wanted in names else found[0] if found else numbered.get(wanted)):
        _refuse(f"has no sheet {wanted!r}; it has {', '.join(map(repr, names))}. Check --sheet.")
    return name


def _write(value: Any) -> int:
    return sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def main(most_memory: int, sheet: str | None) -> None:
    with suppress(ImportError, ValueError, OSError):  # not on Windows or macOS, nor under a lower limit
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (most_memory, most_memory))
    try:
        dump(sheet, most_memory)
    except PasswordError:
        _refuse(LOCKED)
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, LookupError, ValueError) as error:
        remedy = "Unpack it or save it again."
        _refuse(f"is a damaged or encrypted workbook, or another kind of file ({error}). {remedy}")


def _refuse(problem: str) -> NoReturn:
    sys.stderr.buffer.write(problem.encode(errors="replace"))
    sys.exit(REFUSED)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] or None)
