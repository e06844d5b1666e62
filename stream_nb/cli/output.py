"""Cells for spreadsheets and columns for terminals."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import msgspec

from stream_nb.cli.console import printable

if TYPE_CHECKING:
    from stream_nb.maths.bayes.counts import Floats

_PLAIN_WORDS = re.compile(r"(?:\0(?:\w[\w .:/-]*+)?)*+")  # cells, each after a NUL
_NEEDS_QUOTES = re.compile('[",\r\n]')
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?", re.ASCII)
# Where the list separator is a semicolon, a spreadsheet starts a cell there, quoted or not.
_FORMULA_WITHIN = re.compile(r'([;\t\r\n][ "]*)(?=[=@]|[+-] ?\w*[(|])')


def inert(cell: str) -> str:
    """A cell that a spreadsheet shows as text, and never runs.

    >>> inert("=1+1"), inert("-1"), inert("a;=1+1")
    ("'=1+1", '-1', "a;'=1+1")
    """
    if _NUMBER.fullmatch(cell):
        return cell
    return ("'" if _FORMULA.match(cell) else "") + _FORMULA_WITHIN.sub(r"\1'", cell)


def csv_cells(cells: Sequence[str]) -> list[str]:
    """Each cell made inert, and quoted as the csv module would. A column of plain words is left as it is."""
    if _PLAIN_WORDS.fullmatch("\0".join(["", *cells])):
        return list(cells)
    written = {cell: inert(cell) for cell in set(cells)}
    for cell, text in written.items():
        if _NEEDS_QUOTES.search(text):
            written[cell] = '"' + text.replace('"', '""') + '"'
    return list(map(written.__getitem__, cells))


def csv_numbers(rows: "Floats") -> list[str]:
    """Each row's cells, already joined. A JSON encoder writes floats several times faster than `repr`.

    >>> import numpy as np
    >>> csv_numbers(np.array([[0.5, np.nan], [1, 0.25]]))
    ['0.5,', '1.0,0.25']
    """
    return msgspec.json.encode(rows.tolist()).decode()[2:-2].replace("null", "").split("],[")


def shortened(text: str, most: int) -> str:
    from wcwidth import width  # slow to import, and only tables need it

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
        from wcwidth import ljust, rjust, width

        rows = [list(map(printable, row)) for row in rows]
        widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
        self._widths = list(map(max, widths, self._widths or widths))
        pads = [(rjust if index in self._right else ljust, size) for index, size in enumerate(self._widths)]
        padded = ((pad(cell, size) for cell, (pad, size) in zip(row, pads, strict=True)) for row in rows)
        return ["  ".join(row).rstrip() for row in padded]
