"""Which decimal mark and which order of day and month a file uses, judged from all of its values."""

from collections.abc import Callable
from typing import Any

from stream_nb.errors import InvalidRecord, StreamNBError
from stream_nb.files.dates import date_readings
from stream_nb.files.numbers import MISSING, number_readings
from stream_nb.records import Options
from stream_nb.settings import InputFields


class Column:
    """Values such as 1,234 and 01/02/2026 have two readings. The column's other values may rule one out."""

    def __init__(
        self, name: str, read: Callable[[str], dict[str, str]], flag: str, given: str | None
    ) -> None:
        self.name = name
        self.flag = flag
        self.given = given
        self.convention = given
        self.shown: set[str] = set()  # conventions that some value needs
        self.doubt: tuple[int, str] | None = None  # a value with several readings; one with a comma first
        self._read = read

    def survey(self, line: int, cell: str) -> None:
        readings = self._readings(cell.strip())
        if len(readings) == 1:
            self.shown.update(readings)
        elif len(set(readings.values())) > 1 and (not self.doubt or ("," in cell) > ("," in self.doubt[1])):
            self.doubt = line, cell

    def respell(self, cell: str) -> str | None:
        """The value as the parser takes it. One that has no reading is left for the parser to refuse."""
        cell = cell.strip()
        if cell.lower() in MISSING:
            return None
        readings = self._readings(cell)
        if self.convention in readings:
            return readings[self.convention]
        if len(set(readings.values())) > 1:
            raise InvalidRecord("invalid_field", self.question(cell), self.name)
        if readings and self.given and self.flag == "--date-order":
            raise InvalidRecord("invalid_field", f"{self.name} {cell!r} is no {self.given} date.", self.name)
        return next(iter(readings.values()), cell)

    def question(self, cell: str) -> str:
        readings = self._readings(cell.strip())
        values = " or ".join(dict.fromkeys(value.partition("T")[0] for value in readings.values()))
        choices = " or ".join(f"{self.flag} {convention}" for convention in readings)
        return f"{self.name} {cell!r} could be {values}. Give {choices}."

    def _readings(self, cell: str) -> dict[str, str]:
        readings = self._read(cell)
        # 24/12/26 and 24.12.26 are taken for the year 2024 only on request; 24-12-26 leaves it open.
        if "ymd" in readings and self.given != "ymd" and "-" not in cell[:3]:
            return {order: moment for order, moment in readings.items() if order != "ymd"}
        return readings


class Spelling:
    def __init__(self, fields: InputFields, options: Options, *, dated: bool) -> None:
        mark, order = options.get("decimal"), options.get("date_order")
        self._numbers = [Column(name, number_readings, "--decimal", mark) for name in fields.numeric_field]
        dates = [Column(fields.ts_field, date_readings, "--date-order", order)] if dated else []
        self.columns = self._numbers + dates

    def survey(self, line: int, values: dict[str, Any]) -> None:
        for column in self.columns:
            if isinstance(cell := values.get(column.name), str) and not column.given:
                column.survey(line, cell)

    def settle(self, name: str, *, commas_likely: bool) -> None:
        """Fix each column's convention, or refuse the file for the first value that it leaves open."""
        marks = set().union(*(column.shown for column in self._numbers))
        for column in self.columns:
            shown = column.shown or (marks if column in self._numbers else set())
            if len(shown) == 1:
                column.convention = column.given or next(iter(shown))
            elif column in self._numbers and column.doubt and not (shown or commas_likely):
                # With no comma in sight, 1.234 is a plain number.
                column.convention = None if "," in column.doubt[1] else "point"
            if column.doubt and not column.convention:
                line, cell = column.doubt
                raise StreamNBError(f"{name}, line {line}: {column.question(cell)}")

    def respell(self, values: dict[str, Any]) -> None:
        for column in self.columns:
            if isinstance(cell := values.get(column.name), str):
                values[column.name] = column.respell(cell)
