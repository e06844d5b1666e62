"""Finding a table's delimiter and header among its first lines."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from stream_nb.core.errors import StreamNBError
from stream_nb.formats.files.layout import FileOptions
from stream_nb.formats.files.names import folded
from stream_nb.formats.files.rows import Dialect, rows, uses_quotes
from stream_nb.formats.files.text import Unit

TITLE_ROWS = 20
_DELIMITERS = "\t,;|"


class Header(NamedTuple):
    columns: list[str]
    dialect: Dialect
    last_line: int  # 0 without a header
    titles: int  # rows above it


def find_header(lines: list[str], name: str, wanted: Sequence[str], options: FileOptions) -> Header:
    """The row that holds most of the `wanted` names; without any, the first that is as wide as the rest."""
    delimiters = options.delimiter or ("\t" if options.format == "tsv" else _DELIMITERS)
    samples = {delimiter: _sample(lines[:2000], delimiter) for delimiter in delimiters}
    if columns := list(options.columns):
        return Header(columns, _dialect(lines, _fitting(samples, len(columns), name), len(columns)), 0, 0)
    best, header = None, Header([], Dialect(",", 0), 0, 0)
    for delimiter, sample in samples.items():
        if sample:
            rank, index = likeliest_header([cells for _, _, cells in sample], wanted)
            if best is None or rank > best:
                line, raw, cells = sample[index]
                columns = [cell.strip() for cell in cells]
                best, header = rank, Header(columns, Dialect(delimiter, 0), line + raw.count("\n"), index)
    return header._replace(dialect=_dialect(lines, header.dialect.delimiter, len(header.columns)))


def likeliest_header(sample: list[list[str]], wanted: Sequence[str]) -> tuple[tuple[int, ...], int]:
    """The rank of the best of the first rows, and its place."""
    names = set(map(folded, wanted))

    def rank(index: int) -> tuple[int, ...]:
        cells = sample[index]
        found = len(names.intersection(map(folded, cells)))
        alike = sum(len(below) == len(cells) for below in sample[index:]) / len(sample[index:])
        named = sum(1 for cell in cells if cell.strip())
        return found, named > 1 and alike > 0.5, -index, named

    return max((rank(index), index) for index in range(min(len(sample), TITLE_ROWS + 1)))


def _sample(lines: list[str], delimiter: str) -> list[Unit]:
    found = islice(rows(enumerate(lines, 1), _dialect(lines, delimiter, 2), 2**31), 200)
    return [row for row in found if row and isinstance(row[2], list)]


def _dialect(lines: list[str], delimiter: str, width: int) -> Dialect:
    # Commas and semicolons in text must be quoted. Tabs are rare in text, so many TSV files quote nothing.
    return Dialect(delimiter, width, (delimiter != "\t" and width > 1) or uses_quotes(lines, delimiter))


def _fitting(samples: dict[str, list[Unit]], width: int, name: str) -> str:
    """The delimiter that splits rows into `width` cells, given some rows under each."""

    def fit(delimiter: str) -> tuple[float, float]:
        widths = [len(cells) for _, _, cells in samples[delimiter]] or [0]
        return sum(n >= width for n in widths) / len(widths), widths.count(width) / len(widths)

    best, *others = sorted(samples, key=fit, reverse=True)
    if not fit(best)[0] and samples[best]:
        raise StreamNBError(
            f"No row of {name} has the {width} cells that --columns names. Check --delimiter."
        )
    if width > 1 and best != "\t" and others and fit(others[0]) == fit(best):
        raise StreamNBError(
            f"The columns of {name} could be separated by {best!r} or by {others[0]!r}. Give --delimiter."
        )
    return best
