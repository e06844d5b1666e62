"""Lines to the rows of a table. A stray quote mark costs its own row at most, never the rows after it."""

import csv
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Literal, NamedTuple

from stream_nb.core.errors import InvalidRecord
from stream_nb.formats.files.text import Unit

Line = tuple[int, str]
_Splitter = Callable[[str], list[str] | Literal["open", "broken"]]

csv.field_size_limit(2**31 - 1)  # --max-record-bytes is the limit


class Dialect(NamedTuple):
    delimiter: str
    width: int
    quoted: bool = True


def rows(lines: Iterable[Line | None], dialect: Dialect, longest: int) -> Iterator[Unit | None]:
    """Every row that has something in it, with its cells or its fault. None, a pause, passes through."""
    delimiter, blank, gap = dialect.delimiter, dialect.delimiter + " \t\xa0\x1a\0", f'{dialect.delimiter} "'
    source, tight, spaced = iter(lines), _strict(delimiter, False), _strict(delimiter, True)
    for line in source:
        if line is None:
            yield None
        while line:
            (number, raw), line = line, None
            if len(raw) > longest:
                yield number, raw, too_large(longest)
            elif not dialect.quoted or '"' not in raw:
                if raw.strip(blank):
                    yield number, raw, raw.split(delimiter)
            else:
                split = spaced if gap in raw and not raw.count('"', 0, raw.find(gap)) % 2 else tight
                if (cells := split(raw)) == "open":
                    line = yield from _over_lines((number, raw), source, dialect, split, longest)
                    continue
                cells = cells if isinstance(cells, list) else _loose(raw, delimiter)
                if cells[0].strip() or any(map(str.strip, cells)):
                    yield number, raw, cells


def _over_lines(
    first: Line, source: Iterator[Line | None], dialect: Dialect, split: _Splitter, longest: int
) -> Generator[Unit | None, None, Line | None]:
    """The row of a line that ends inside quotes.

    If the quote was a stray one, the lines below are rows of their own. Only the last of them may start
    another row of several lines, and is returned for that, so no line is read more than twice.
    """
    (number, start), delimiter = first, dialect.delimiter
    below: list[Line] = []
    size, is_open = len(start), True
    for line in source:
        if line is None:
            yield None
            continue
        below.append(line)
        size += len(line[1]) + 1
        is_open = split('"' + line[1]) == "open"
        if not is_open or size > longest:
            break
    raw = "\n".join([start, *(text for _, text in below)])
    cells = split(raw)
    # In a TSV file, even two quotes that pair up may be text.
    doubtful = not isinstance(cells, list) or (delimiter == "\t" and '""' not in raw)
    if doubtful and _are_rows(start, below, dialect):
        yield number, start, _loose(start, delimiter) if delimiter == "\t" else _unclosed(1)
        for line in below[:-1]:
            yield from rows([line], dialect, longest)
        return below[-1]
    if size > longest:
        for line in filter(None, source if is_open else ()):
            if split('"' + line[1]) != "open":
                break
        yield number, raw[: longest + 1], too_large(longest)
    else:
        yield number, raw, cells if isinstance(cells, list) else _unclosed(1 + len(below))
    return None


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


def _strict(delimiter: str, spaced: bool) -> _Splitter:
    """Gives a text's cells, unless it ends inside quotes or breaks their rules. `spaced` allows `a, "b"`."""
    feed: list[str] = []
    # One reader serves all texts, since making one for each would double the time.
    reader = csv.reader(iter(feed.pop, None), delimiter=delimiter, strict=True, skipinitialspace=spaced)

    def split(raw: str) -> list[str] | Literal["open", "broken"]:
        feed.append(raw)
        try:
            return next(reader)
        except IndexError:  # it asked for another line
            return "open"
        except csv.Error:
            return "broken"

    return split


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


def too_large(longest: int) -> InvalidRecord:
    message = f"The record has over {longest:,} bytes."
    return InvalidRecord("max_record_bytes", message, option="max_record_bytes")


def _unclosed(lines: int) -> InvalidRecord:
    span = f", and takes {lines:,} lines with it" if lines > 1 else ""
    return InvalidRecord("invalid_record", f'A quoted cell is not closed{span}. Inside one, write " as "".')
