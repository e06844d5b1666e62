"""Which decimal mark and which order of day and month a file uses, judged from all of its values."""

import re
from abc import ABC, abstractmethod
from typing import Any

from stream_nb.errors import InvalidRecord, StreamNBError
from stream_nb.files.dates import date_readings, spreadsheet_date
from stream_nb.files.numbers import MISSING, number_readings
from stream_nb.settings import InputFields, RawOptions

_SMALL_NUMBER = re.compile(r"\d{1,7}(\.\d+)?")


class Column(ABC):
    """Values such as 1,234 and 01/02/2026 have two readings. The column's other values may rule one out."""

    flag: str

    def __init__(self, name: str, given: str | None) -> None:
        self.name = name
        self.given = self.convention = given
        self.shown: set[str] = set()  # conventions that some value needs
        self.doubt: tuple[int, str] | None = None  # a value with several readings; one with a comma first

    @abstractmethod
    def readings(self, cell: str) -> dict[str, str]:
        """The value as the parser takes it, under each convention that fits it."""

    def survey(self, line: int, cell: str) -> None:
        readings = {} if self.given else self.readings(cell)
        if len(readings) == 1:
            self.shown.update(readings)
        elif len(set(readings.values())) > 1 and (not self.doubt or ("," in cell) > ("," in self.doubt[1])):
            self.doubt = line, cell

    def respell(self, cell: str) -> str | None:
        """A value that has no reading is left for the parser to refuse."""
        if cell.lower() in MISSING:
            return None
        readings = self.readings(cell)
        if self.convention in readings:
            return readings[self.convention]
        if len(set(readings.values())) > 1:
            raise InvalidRecord("invalid_field", self.question(cell), self.name)
        return next(iter(readings.values()), cell)

    def question(self, cell: str) -> str:
        readings = self.readings(cell)
        values = " or ".join(dict.fromkeys(value.partition("T")[0] for value in readings.values()))
        choices = " or ".join(f"{self.flag} {convention}" for convention in readings)
        return f"{self.name} {cell!r} could be {values}. Give {choices}."


class Numbers(Column):
    flag = "--decimal"

    def readings(self, cell: str) -> dict[str, str]:
        return number_readings(cell)


class Dates(Column):
    flag = "--date-order"
    day_number: str | None = None  # one such value, if the column holds a spreadsheet's day numbers
    _is_counter = False  # small numbers that only give an order

    def readings(self, cell: str) -> dict[str, str]:
        readings = date_readings((self.day_number and spreadsheet_date(cell)) or cell)
        # 24/12/26 and 24.12.26 are taken for the year 2024 only on request; 24-12-26 leaves it open.
        if self.given != "ymd" and "-" not in cell[:3]:
            readings.pop("ymd", None)
        return readings

    def survey(self, line: int, cell: str) -> None:
        if spreadsheet_date(cell):
            self.day_number = None if self._is_counter else self.day_number or cell
        elif _SMALL_NUMBER.fullmatch(cell):
            self.day_number, self._is_counter = None, True
        else:
            super().survey(line, cell)

    def respell(self, cell: str) -> str | None:
        if self.given and (readings := self.readings(cell)) and self.given not in readings:
            raise InvalidRecord("invalid_field", f"{self.name} {cell!r} is no {self.given} date.", self.name)
        return super().respell(cell)


class Spelling:
    def __init__(self, fields: InputFields, options: RawOptions, *, dated: bool) -> None:
        self._numbers = [Numbers(name, options.get("decimal")) for name in fields.numeric_field]
        self._dates = [Dates(fields.ts_field, options.get("date_order"))] if dated else []
        self.columns: list[Column] = [*self._numbers, *self._dates]

    def survey(self, line: int, values: dict[str, Any]) -> None:
        for column in self.columns:
            if isinstance(cell := values.get(column.name), str):
                column.survey(line, cell.strip())

    def settle(self, name: str, *, commas_likely: bool) -> list[str]:
        """Fix each column's convention and return any notices, or refuse a file that leaves one open."""
        marks = set().union(*(column.shown for column in self._numbers))
        for column in self.columns:
            is_number = isinstance(column, Numbers)
            shown = column.shown or (marks if is_number else set())
            if len(shown) == 1:
                (column.convention,) = shown
            elif is_number and column.doubt and not (shown or commas_likely or "," in column.doubt[1]):
                column.convention = "point"  # With no comma in sight, 1.234 is a plain number.
            elif column.doubt:
                line, cell = column.doubt
                raise StreamNBError(f"{name}, line {line}: {column.question(cell)}")
        return [
            f"{name}: reading {dates.name} as a spreadsheet's day numbers: {day} is {spreadsheet_date(day)}."
            for dates in self._dates
            if (day := dates.day_number)
        ]

    def respell(self, values: dict[str, Any]) -> None:
        for column in self.columns:
            if isinstance(cell := values.get(column.name), str):
                values[column.name] = column.respell(cell.strip())
