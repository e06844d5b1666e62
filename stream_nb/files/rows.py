"""Lines to the rows of a table. A stray quote mark costs its own row at most, never the rows after it."""

import csv
import re
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from itertools import chain
from typing import Literal, NamedTuple

from stream_nb.errors import InvalidRecord
from stream_nb.files.text import Block, Lines

Line = tuple[int, str]
_BLANK = " \t\xa0\x1a\0"

csv.field_size_limit(2**31 - 1)  # --max-record-bytes is the limit


class Dialect(NamedTuple):
    delimiter: str
    width: int
    quoted: bool = True


def rows(blocks: Iterable[Lines | None], dialect: Dialect, longest: int) -> Iterator[Block | None]:
    """Every row that has something in it, with its cells or its fault. None, a pause, passes through."""
    delimiter, blocks = dialect.delimiter, iter(blocks)
    waiting: deque[Line] = deque()

    def following() -> Iterator[Line | None]:
        """A quoted cell may run on into later blocks."""
        for block in chain([(0, [])], blocks):
            if block is None:
                yield None
            else:
                waiting.extend(enumerate(block[1], block[0]))
            while waiting:
                yield waiting.popleft()

    for block in blocks:
        if block is None:
            yield None
        elif clean := _clean(block[1], dialect, longest):
            yield range(block[0], block[0] + len(clean)), block[1], clean
        else:
            waiting.extend(enumerate(block[1], block[0]))
        while waiting:
            number, raw = line = waiting.popleft()
            if len(raw) > longest:
                yield [number], [raw], [_too_large(longest)]
            elif not dialect.quoted or '"' not in raw:
                if raw.strip(delimiter + _BLANK):
                    yield [number], [raw], [raw.split(delimiter)]
            elif (cells := _strict(raw, delimiter, _is_spaced(raw, delimiter))) == "open":
                waiting.extendleft((yield from _over_lines(line, following(), dialect, longest)))
            elif any(map(str.strip, cells := cells if isinstance(cells, list) else _loose(raw, delimiter))):
                yield [number], [raw], [cells]


def _clean(raws: list[str], dialect: Dialect, longest: int) -> list[list[str]] | None:
    """The cells of each line, if every one is a whole row that keeps the rules and is not blank."""
    delimiter, _, quoted = dialect
    with_quotes, gap = [raw for raw in raws if '"' in raw] if quoted else [], f'{delimiter} "'
    if max(map(len, raws), default=0) > longest or any(
        _is_spaced(raw, delimiter) for raw in with_quotes if gap in raw
    ):
        return None
    read = csv.reader(with_quotes, delimiter=delimiter, strict=True).__next__
    try:
        cells = [read() if quoted and '"' in raw else raw.split(delimiter) for raw in raws]
    except (csv.Error, StopIteration):  # the lines run out if a row took several
        return None
    return cells if all(row[0].strip().strip(_BLANK) for row in cells) else None


def _is_spaced(raw: str, delimiter: str) -> bool:
    """Whether the line has a space before an opening quote, as in `a, "b"`."""
    gap = raw.find(f'{delimiter} "')
    return gap >= 0 and not raw.count('"', 0, gap) % 2


def _over_lines(
    first: Line, source: Iterator[Line | None], dialect: Dialect, longest: int
) -> Generator[Block | None, None, list[Line]]:
    """The row of a line that ends inside quotes.

    If the quote was a stray one, the lines below are rows of their own. Only the last of them may start
    another row of several lines, and is returned for that, so the time stays linear.
    """
    (number, start), delimiter = first, dialect.delimiter
    spaced = _is_spaced(start, delimiter)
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
        yield [number], [start], [_loose(start, delimiter) if delimiter == "\t" else _unclosed(1)]
        for number, text in below[:-1]:
            yield from rows([(number, [text])], dialect, longest)
        return below[-1:]
    if size > longest:
        for line in filter(None, source if is_open else ()):
            if _strict('"' + line[1], delimiter, spaced) != "open":
                break
        yield [number], [raw[: longest + 1]], [_too_large(longest)]
    else:
        yield [number], [raw], [cells if isinstance(cells, list) else _unclosed(1 + len(below))]
    return []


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
    # Past the last quote that could close a cell, each search for one would run to the end of the line.
    closing = re.match(rf'.*" *(?={edge}|$)', delimiter + raw)
    head = closing[0] if closing else ""
    cells = re.findall(rf'{edge}(?: *"(.*?)" *(?={edge}|$)|([^{edge}]*))', head)
    rest = (delimiter + raw)[len(head) :].split(delimiter)[1:]
    return [wrapped.replace('""', '"') or bare for wrapped, bare in cells] + rest


def _are_rows(start: str, below: list[Line], dialect: Dialect) -> bool:
    """Whether the lines under an opening quote look like rows, and not like the rest of one cell."""
    delimiter, width = dialect.delimiter, dialect.width
    if width < 2 or (delimiter == "\t" and start.count("\t") < width - 1):
        return False
    lines = [_loose(text, delimiter) for _, text in below[:200] if text.strip()]
    wide_enough = sum(len(cells) >= width for cells in lines)
    fitting = sum(len(cells) == width and bool(cells[0].strip()) for cells in lines)
    return wide_enough > 0.8 * len(lines) and fitting >= 0.5 * len(lines)


def _too_large(longest: int) -> InvalidRecord:
    message = f"The record has over {longest:,} bytes."
    return InvalidRecord("max_record_bytes", message, option="max_record_bytes")


def _unclosed(lines: int) -> InvalidRecord:
    span = f", and takes {lines:,} lines with it" if lines > 1 else ""
    return InvalidRecord("invalid_record", f'A quoted cell is not closed{span}. Inside one, write " as "".')
