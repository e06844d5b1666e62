"""Values as spreadsheets write them: which of two readings a number or date has, and ids that lost digits."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Any

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord, StreamNBError, flag
from stream_nb.core.paths import path_getter
from stream_nb.core.records import Item, Record
from stream_nb.core.settings import FileOptions
from stream_nb.formats.files.layout import listed

# What databases, pandas and spreadsheets (in English, German, French and Spanish) write for no value.
MISSING_MARKS = frozenset(
    r"\N NULL null (null) [NULL] NaN NaT <NA> #N/A #REF! #VALUE! #DIV/0! #NAME? #NUM! #NULL! #SPILL! #CALC! "  # noqa: SIM905
    r"#ERROR! #NV #BEZUG! #WERT! #ZAHL! #VALEUR! #NOM? #NOMBRE! #N/D #¡REF! #¡VALOR! #¡DIV/0!".split()
)
# These may also be meant: NA is North America, and nan is the code of a language.
AMBIGUOUS_MARKS = frozenset({"NA", "N/A", "n/a", "None", "nan", "Null", "-", "?"})

_LONGEST_VALUE = 80  # characters of a date or number; Unicode normalisation is slow on long text
_DAY_NUMBERS = "day numbers"
_NO_VALUE = frozenset({"", "-", "?", "na", "n/a", "#n/a", "null", "none", "\\n"})  # as a number or a time
_PLAIN = re.compile(r"-?(?:\d+|0\.\d+|\d+\.(?:\d\d?|\d{4,}))", re.ASCII)
_PLAIN_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?Z?)?|\d{10}|\d{13}|", re.ASCII)
_SMALL_NUMBER = re.compile(r"\d{1,7}(\.\d+)?")
_SHAPE = r"([+-]?) *(?=[{mark}]?\d)(\d*|(?!.*[eE])(?:{grouped}))(?:[{mark}](\d*))? *([eE][+-]?\d+)?(-?)"
_GROUPED = {  # by decimal mark: digits in groups of three, or of two as in India
    ("point", "."): r"[1-9]\d{0,2}(?:[,' ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}",
    ("comma", ","): r"[1-9]\d{0,2}(?:[.' ]\d{3})+",
}
_NUMBER = {name: re.compile(_SHAPE.format(mark=m, grouped=g), re.A) for (name, m), g in _GROUPED.items()}

_ORDERS = ("dmy", "mdy", "ymd")
_EPOCH = re.compile(r"-?\d+(\.\d+)?([eE][+-]?\d+)?", re.ASCII)
_COMPACT = re.compile(r"(?:19|20)\d{12}", re.ASCII)
_NUMERIC = re.compile(r"(?:[a-z]{3,9},? )?(\d{1,4})([-/. ]) ?(\d\d?)\2 ?(\d{1,4})\.?(?:[ T,_]+(.*))?", re.I)
_CJK = re.compile(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일号]")
# A part that a date leaves out would be taken from the default, so two defaults give it away.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))

EXPONENT = re.compile(r"\+(?<=\d[eE]\+)[1-9]\d")  # starts with its rarest character, to search quickly
# A spreadsheet shows a number of 12 digits or more with at most 6 of them, and keeps only the first 15.
_AS_PART = "(?:.*:)?(?:{})(?::.*)?".format  # an id of several fields has colons between them
_SHORTENED = re.compile(_AS_PART(r"\d(?:[.,]\d{1,5})?[eE]\+(?:1[1-9]|[2-9]\d|\d{3})"))
_MAYBE_ROUNDED = re.compile(_AS_PART(r"\d{15}0+(?:[.,]0+)?|\d[.,]\d+[eE]\+[1-9]\d"))
_LONG = re.compile(_AS_PART(r"\d{16,}"))
_SAMPLE = 1000  # records after which a file with no sign of rounding is left alone
_REMEMBERED = 100_000  # ids held while looking for two records that share one


def number_readings(cell: str) -> dict[str, str]:
    """The cell as a plain number, under each decimal mark with which it is one.

    >>> number_readings("1.234,5"), number_readings("1,234"), number_readings("12 kg")
    ({'comma': '1234.5'}, {'point': '1234', 'comma': '1.234'}, {})
    """
    if _PLAIN.fullmatch(cell):
        return {"point": cell} if "." in cell else {"point": cell, "comma": cell}
    if len(cell) > _LONGEST_VALUE:
        return {}
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'")
    text = "".join(char for char in text if unicodedata.category(char) != "Sc").strip()  # currency signs
    readings = {}
    for name, pattern in _NUMBER.items():
        if match := pattern.fullmatch(re.sub(r"^\((.*)\)$", r"-\1", text)):
            sign, whole, fraction, exponent, minus = match.groups(default="")
            fraction = fraction and f".{fraction}"
            readings[name] = sign + minus + re.sub(r"\D", "", whole) + fraction + exponent
    return readings


def date_readings(cell: str) -> dict[str, str]:
    """The cell as the parser takes it, under each order of day, month and year in which it is a date.

    >>> date_readings("24/12/2026 6:30 PM")
    {'dmy': '2026-12-24T18:30:00'}
    >>> date_readings("1.2.2026"), date_readings("March 2026")
    ({'dmy': '2026-02-01T00:00:00', 'mdy': '2026-01-02T00:00:00'}, {})
    """
    cell = f"{cell[:8]}T{cell[8:]}" if _COMPACT.fullmatch(cell) else cell
    if _EPOCH.fullmatch(cell) or _is_iso(cell):
        return dict.fromkeys(_ORDERS, cell)
    if len(cell) > _LONGEST_VALUE:
        return {}
    text = " ".join(_CJK.sub(r"\1-\2-\3 ", unicodedata.normalize("NFKC", cell)).split())
    if not (match := _NUMERIC.fullmatch(text)):
        return dict.fromkeys(_ORDERS, moment) if (moment := _spelled_out(text)) else {}
    # dateutil's dayfirst is only a hint, so it could not tell that 13/02 rules out the month coming first.
    first, _, second, third, time = match.groups(default="")
    days = {"dmy": (third, second, first), "mdy": (third, first, second), "ymd": (first, second, third)}
    days = dict.fromkeys(_ORDERS, days["ymd"]) if len(first) == 4 else days
    return {order: moment for order, day in days.items() if (moment := _moment(*day, time))}


def spreadsheet_date(cell: str) -> str | None:
    """A spreadsheet's day number from 1982 to 2091, in ISO 8601. As epoch seconds it is on 1 January 1970.

    >>> spreadsheet_date("46380,75"), spreadsheet_date("12")
    ('2026-12-24T18:00:00', None)
    """
    if not re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", cell, re.ASCII):
        return None
    seconds = round(float(cell.replace(",", ".")) * 86400)
    return (datetime(1899, 12, 30) + timedelta(seconds=seconds)).isoformat()


def _is_iso(text: str) -> bool:
    with suppress(ValueError):
        return bool(datetime.fromisoformat(text))
    return False


def _moment(year: str, month: str, day: str, time: str) -> str | None:
    century = "" if len(year) != 2 else "19" if year >= "69" else "20"  # as POSIX has it
    date = f"{century}{year}-{month:0>2}-{day:0>2}"
    if _is_iso(moment := f"{date}T{time or '00:00:00'}"):
        return moment
    return _spelled_out(f"{date} {time}") if _is_iso(date) else None


def _spelled_out(text: str) -> str | None:
    from dateutil import parser  # most files never need it

    # dateutil reads GMT+1 as POSIX does, an hour behind. Browsers and people mean an hour ahead.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)| \([\w ]+\)$", " ", text)
    try:
        first, second = (parser.parse(text, default=day, tzinfos=_zone) for day in _DEFAULTS)
    except (ValueError, OverflowError):
        return None
    named_month_or_iso = re.search(r"[^\W\d]{3}|^\d{4}-", text)
    return first.isoformat() if first == second and named_month_or_iso else None


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    """Abbreviations such as CST or IST name several zones, so only UTC and offsets are taken."""
    if name and offset is None:
        raise ValueError(name)
    return None if offset is None else timezone(timedelta(seconds=offset))


class Column:
    """Values such as 1,234 and 01/02/2026 have two readings. The column's other values may rule one out."""

    def __init__(self, name: str, option: str, given: str | None, read: Callable[[str], dict[str, str]]):
        self.name, self.option, self.get = name, option, path_getter(name)
        self.given = self.convention = given
        self.readings = read  # a value as the parser takes it, under each convention that fits it
        self.shown: dict[str, str] = {}  # conventions that some value needs, each with such a value
        self.doubt: tuple[int, str] | None = None  # a value with several readings; one with a comma first

    def survey(self, line: int, cell: str) -> None:
        readings = {} if self.given else self.readings(cell)
        if len(readings) == 1:
            self.shown.setdefault(next(iter(readings)), cell)
        elif len(set(readings.values())) > 1 and (not self.doubt or ("," in cell) > ("," in self.doubt[1])):
            self.doubt = line, cell

    def respell(self, cell: str) -> str:
        """A value that has no reading is left for the parser to refuse."""
        readings = self.readings(cell)
        if self.convention in readings:
            return readings[self.convention]
        if len(set(readings.values())) > 1:
            raise InvalidRecord("invalid_field", self.question(cell), self.name, self.option)
        if readings and self.given and self.option == "date_order":
            message = f"{self.name} {cell!r} is no {self.given} date."
            raise InvalidRecord("invalid_field", message, self.name, self.option)
        return next(iter(readings.values()), cell)

    def question(self, cell: str) -> str:
        values = dict.fromkeys(value.partition("T")[0] for value in self.readings(cell).values())
        return f"{self.name} {cell!r} could be {' or '.join(values)}."


class Spelling:
    """The numeric columns of a file, and its column of times unless `ts` is None."""

    def __init__(self, numeric: Iterable[str], ts: str | None, options: FileOptions) -> None:
        self._numbers = [Column(name, "decimal", options.decimal, number_readings) for name in numeric]
        self._dates = Column(ts, "date_order", options.date_order, self._date_readings) if ts else None
        self.columns = [*self._numbers, *filter(None, [self._dates])]
        self._date_order = options.date_order
        self._day_number: str | None = None  # one such value, if the times are a spreadsheet's day numbers

    def _date_readings(self, cell: str) -> dict[str, str]:
        readings = date_readings((self._day_number and spreadsheet_date(cell)) or cell)
        # 24/12/26 and 24.12.26 are taken for the year 2024 only on request; 24-12-26 leaves it open.
        if self._date_order != "ymd" and "-" not in cell[:3]:
            readings.pop("ymd", None)
        return readings

    def conventions(self) -> dict[str, str]:
        """What has been settled, by column."""
        settled = {column.name: column.convention for column in self.columns if column.convention}
        return settled | ({self._dates.name: _DAY_NUMBERS} if self._dates and self._day_number else {})

    def adopt(self, conventions: dict[str, str]) -> None:
        """In place of `settle`, for records that have been taken out of their file."""
        for column in self.columns:
            if (convention := conventions.get(column.name)) == _DAY_NUMBERS:
                self._day_number = convention
            else:
                column.convention = column.given or convention

    def settle(
        self, name: str, unit: str, objects: Iterable[tuple[int, Any]], *, commas_likely: bool
    ) -> list[str]:
        """Fix each column's convention and return any notices, or refuse a file that leaves one open."""
        is_counter = False  # the times are small numbers that only give an order
        for line, obj in objects if self.columns else ():
            for column, cell in self.cells(obj):
                if column is self._dates and spreadsheet_date(cell):
                    self._day_number = self._day_number or cell
                else:
                    is_counter |= column is self._dates and bool(_SMALL_NUMBER.fullmatch(cell))
                    column.survey(line, cell)
        self._day_number = day = None if is_counter else self._day_number
        notices = []
        if day:
            notices.append(f"reading times as a spreadsheet's day numbers: {day} is {spreadsheet_date(day)}.")
        marks = {mark: cell for column in self._numbers for mark, cell in column.shown.items()}
        for column in self.columns:
            is_number, (line, cell) = column is not self._dates, column.doubt or (0, "")
            shown = column.shown or (marks if is_number else {})
            if len(shown) == 1:
                ((column.convention, proof),) = shown.items()
                if cell and (column.convention != "point" or "," in cell):
                    read = f"reading {column.name} {cell!r} as {column.respell(cell).partition('T')[0]}"
                    remedy = f"If that is wrong, give {flag(column.option)}."
                    notices.append(f"{read}, to match {proof!r}. {remedy}")
            elif is_number and cell and not (shown or commas_likely or "," in cell):
                column.convention = "point"  # With no comma in sight, 1.234 is a plain number.
            elif cell:
                choices = " or ".join(f"{flag(column.option)} {choice}" for choice in column.readings(cell))
                raise StreamNBError(f"{name}, {unit} {line}: {column.question(cell)} Give {choices}.")
        return [f"{name}: {notice}" for notice in notices]

    def is_plain(self, columns: dict[str, list[str]]) -> bool:
        """Whether these columns of a table need no respelling, and show no convention."""
        times = columns[self._dates.name] if self._dates else ()
        return not self._numbers and all(map(_PLAIN_TIME.fullmatch, times))

    def cells(self, obj: object) -> list[tuple[Column, str]]:
        """The numbers and the time that a record has as strings."""
        found = ((column, column.get(obj)) for column in self.columns) if isinstance(obj, dict) else ()
        return [(column, cell.strip()) for column, cell in found if isinstance(cell, str)]

    def respelled(self, obj: Any) -> object:
        try:
            cells = {c.name: None if v.lower() in _NO_VALUE else c.respell(v) for c, v in self.cells(obj)}
        except InvalidRecord as error:
            return error.with_traceback(None)
        return obj | cells if cells else obj


def rounded_ids(items: Iterable[Item], has_exponents: bool) -> str:
    """Some ids that have lost digits, or "". One that only ends in zeros must be shared by two records.

    >>> rounded_ids([Record(id="12e345"), Record(id="5,70E+17")], True)
    "'5,70E+17'"
    """
    contents: dict[str, int] = {}
    found: dict[str, None] = {}
    keeps_digits = False  # some id has more digits than a spreadsheet would have kept
    for count, item in enumerate(items):
        if len(found) == 3 or (count >= _SAMPLE and not has_exponents and (keeps_digits or not contents)):
            break
        if _SHORTENED.fullmatch(name := str(item.id)):
            found[name] = None
        elif not _MAYBE_ROUNDED.fullmatch(name):
            keeps_digits |= bool(_LONG.fullmatch(name))
        elif isinstance(item, Record) and (item.text or item.numeric or item.categorical):
            contents = contents if len(contents) < _REMEMBERED else {}
            content = hash(repr((item.text, item.numeric, item.categorical)))
            if contents.setdefault(name, content) != content and not keeps_digits:
                found[name] = None
    return listed(name for name in found if not (keeps_digits and _LONG.fullmatch(name)))


def shortened(values: Iterable[str]) -> list[str]:
    """
    >>> shortened(["c-17", "4.91E+11", "12e3"])
    ['4.91E+11']
    """
    return sorted(set(filter(_SHORTENED.fullmatch, values)))


def reject_rounded(batch: Batch) -> None:
    """For the part of a pipe that could not be checked beforehand."""
    for at, name in enumerate(batch.ids):
        if isinstance(name, str) and _SHORTENED.fullmatch(name):
            message = f"A spreadsheet has rounded the id {name}."
            batch[at] = InvalidRecord("invalid_field", message, "id", "no_ids")
