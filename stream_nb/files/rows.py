"""Lines to the rows of a table. A stray quote mark costs its own row at most, never the rows after it."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, Self

from stream_nb.errors import InvalidRecord

# The first line's number, the text as it stands in the file, and its cells or its fault.
Row = tuple[int, str, list[str] | InvalidRecord]
Line = tuple[int, str]

csv.field_size_limit(2**31 - 1)  # --max-record-bytes is the limit


class Dialect(NamedTuple):
    delimiter: str
    width: int
    quoted: bool = True


def too_large(longest: int) -> InvalidRecord:
    return InvalidRecord(
        "max_record_bytes", f"The record is larger than {longest} bytes (--max-record-bytes)."
    )


class _Lines:
    """Lines, of which some can be put back to be read again."""

    def __init__(self, lines: Iterable[Line | None]) -> None:
        self._source = iter(lines)
        self.again: deque[Line] = deque()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Line | None:
        return self.again.popleft() if self.again else next(self._source)


def rows(lines: Iterable[Line | None], dialect: Dialect, longest: int) -> Iterator[Row | None]:
    """Every row that has something in it. None, a pause, passes through."""
    delimiter, blank = dialect.delimiter, dialect.delimiter + " \t\xa0\x1a\0"
    source = _Lines(lines)
    for line in source:
        if line is None:
            yield None
            continue
        number, raw = line
        if len(raw) > longest:
            yield number, raw, too_large(longest)
        elif not dialect.quoted or '"' not in raw:
            if raw.strip(blank):
                yield number, raw, raw.split(delimiter)
        else:
            gap = raw.find(f'{delimiter} "')
            spaced = gap >= 0 and not raw.count('"', 0, gap) % 2
            cells = _strict(raw, delimiter, spaced)
            if cells == "open":
                yield from _over_lines(line, source, dialect, spaced, longest)
                continue
            cells = cells if isinstance(cells, list) else _loose(raw, delimiter)
            if any(map(str.strip, cells)):
                yield number, raw, cells


def _over_lines(
    first: Line, source: _Lines, dialect: Dialect, spaced: bool, longest: int
) -> Iterator[Row | None]:
    """The row of a line that ends inside quotes. After a stray quote, the lines below are put back."""
    (number, start), delimiter = first, dialect.delimiter
    below: list[Line] = []
    size, is_open = len(start), True
    for line in source:
        if line is None:
            yield None
            continue
        below.append(line)
        size += len(line[1]) + 1
        is_open = _strict('"' + line[1], delimiter, spaced) == "open"
        if not is_open or size > longest:
            break
    raw = "\n".join([start, *(text for _, text in below)])
    cells = _strict(raw, delimiter, spaced)
    # In a TSV file, even two quotes that pair up may be text.
    doubtful = not isinstance(cells, list) or (delimiter == "\t" and '""' not in raw)
    if doubtful and _are_rows(start, below, dialect):
        source.again.extendleft(reversed(below))
        yield number, start, _loose(start, delimiter) if delimiter == "\t" else _unclosed(1)
    elif size > longest:
        for line in filter(None, source if is_open else ()):
            if _strict('"' + line[1], delimiter, spaced) != "open":
                break
        yield number, raw[: longest + 1], too_large(longest)
    else:
        yield number, raw, cells if isinstance(cells, list) else _unclosed(1 + len(below))


def uses_quotes(lines: Iterable[str], delimiter: str) -> bool:
    r"""Whether quote marks wrap cells, as a spreadsheet writes them, or are part of the text.

    >>> uses_quotes(['ham\t"a ""big"" one"'], "\t"), uses_quotes(['ham\t"Hi" he said', 'ham\t"Bye"'], "\t")
    (True, False)
    """
    text = "\n".join(lines)
    edge = re.escape(delimiter)
    wrapped = re.compile(rf'(?<![^{edge}\n])"((?:[^"]|"")*+)"(?![^{edge}\n])')
    needed = sum(1 for cell in wrapped.findall(text) if re.search(f'["\n{edge}]', cell))
    loose = sum('"' in line for line in wrapped.sub("", text).split("\n"))
    return needed >= loose or (text.startswith('"') and wrapped.match(text) is not None)


def _strict(raw: str, delimiter: str, spaced: bool) -> list[str] | Literal["open", "broken"]:
    """The cells, unless the text ends inside quotes or breaks their rules. `spaced` allows `a, "b"`."""
    try:
        return next(csv.reader([raw], delimiter=delimiter, strict=True, skipinitialspace=spaced))
    except csv.Error as error:
        return "open" if "end of data" in str(error) else "broken"


def _loose(raw: str, delimiter: str) -> list[str]:
    """The cells of a line whose quotes break the rules: only a pair around a whole cell is taken off.

    >>> _loose('ham,"Hi" he said', ","), _loose('"ham" ,"a "big" one, too"', ",")
    (['ham', '"Hi" he said'], ['ham', 'a "big" one, too'])
    """
    edge = re.escape(delimiter)
    cells = re.findall(rf'{edge}(?: *"(.*?)" *(?={edge}|$)|([^{edge}]*))', delimiter + raw)
    return [wrapped.replace('""', '"') or bare for wrapped, bare in cells]


def _are_rows(start: str, below: list[Line], dialect: Dialect) -> bool:
    """Whether the lines under an opening quote look like rows, and not like the rest of one cell."""
    delimiter, width = dialect.delimiter, dialect.width
    if width < 2 or (delimiter == "\t" and start.count("\t") < width - 1):
        return False
    lines = [_loose(text, delimiter) for _, text in below[:200] if text.strip()]
    wide_enough = sum(len(cells) >= width for cells in lines)
    fitting = sum(len(cells) == width and bool(cells[0].strip()) for cells in lines)
    return wide_enough > 0.8 * len(lines) and fitting >= 0.5 * len(lines)


def _unclosed(lines: int) -> InvalidRecord:
    span = f", and takes {lines:,} lines with it" if lines > 1 else ""
    return InvalidRecord("invalid_record", f'A quoted cell is not closed{span}. Inside one, write " as "".')
