"""Cells for spreadsheets and columns for terminals."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from wcwidth import ljust, rjust, width

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?", re.ASCII)
# Where the list separator is a semicolon, a spreadsheet starts a cell there, quoted or not.
_FORMULA_WITHIN = re.compile(r'([;\t\r\n][ "]*)(?=[=@]|[+-] ?\w*[(|])')


def inert(cell: object) -> object:
    """A cell that a spreadsheet shows as text, and never runs.

    >>> inert("=1+1"), inert("-1"), inert("a;=1+1"), inert(-0.5)
    ("'=1+1", '-1', "a;'=1+1", -0.5)
    """
    if not isinstance(cell, str) or _NUMBER.fullmatch(cell):
        return cell
    return ("'" if _FORMULA.match(cell) else "") + _FORMULA_WITHIN.sub(r"\1'", cell)


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in rows)
    return text.getvalue()


def shortened(text: str, most: int) -> str:
    if len(text) <= most and width(text) <= most:
        return text
    return next(text[:end] for end in range(most, -1, -1) if width(text[:end]) < most) + "…"


class Columns:
    """Lines of aligned cells. Widths only grow, so that rows can be printed as they come.

    >>> Columns(right={1}).lines([["class", "n"], ["ham", "120"]])
    ['class    n', 'ham    120']
    """

    def __init__(self, right: Iterable[int] = ()) -> None:
        self._right = set(right)
        self._widths: list[int] = []

    def lines(self, rows: Sequence[Sequence[str]]) -> list[str]:
        widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
        self._widths = list(map(max, widths, self._widths or widths))
        return ["  ".join(self._padded(cell, i) for i, cell in enumerate(row)).rstrip() for row in rows]

    def _padded(self, cell: str, index: int) -> str:
        return (rjust if index in self._right else ljust)(cell, self._widths[index])
