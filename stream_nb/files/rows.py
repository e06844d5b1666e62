"""Lines to the rows of a table. A stray quote mark costs its own row at most, never the rows after it."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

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


def rows(lines: Iterable[Line | None], dialect: Dialect, longest: int) -> Iterator[Row | None]:
    """Every row that has something in it. None, a pause, passes through."""
    delimiter, blank = dialect.delimiter, dialect.delimiter + " \t\xa0\x1a\0"
    source = iter(lines)
    again: deque[Line] = deque()
    held: list[Line] = []  # a row whose quoted cell is still open
    size = 0
    spaced = False
    while True:
        line = again.popleft() if again else next(source, ())
        if line is None:
            yield None
        elif held:
            state = _state('"' + line[1], delimiter, spaced) if line else "broken"
            held += [line] if line else []
            size += len(line[1]) + 1 if line else 0
            if state == "open" and size <= longest:
                continue
            number, raw = held[0][0], "\n".join(text for _, text in held)
            if (state != "closed" or delimiter == "\t") and _are_rows(held, dialect):
                yield number, held[0][1], _loose(held[0][1], delimiter) if delimiter == "\t" else _unclosed()
                again.extendleft(reversed(held[1:]))
            elif size > longest:
                while state == "open" and (line := again.popleft() if again else next(source, ())) != ():
                    state = _state('"' + line[1], delimiter, spaced) if line else state
                yield number, raw[: longest + 1], too_large(longest)
            else:
                yield number, raw, _strict(raw, delimiter, spaced) if state == "closed" else _unclosed()
            held = []
        elif not line:
            return
        elif len(raw := line[1]) > longest:
            yield line[0], raw, too_large(longest)
        elif not dialect.quoted or '"' not in raw:
            if raw.strip(blank):
                yield line[0], raw, raw.split(delimiter)
        else:
            spaced = f'{delimiter} "' in raw and not raw.count('"', 0, raw.index(f'{delimiter} "')) % 2
            try:
                cells = _strict(raw, delimiter, spaced)
            except csv.Error:
                if _state(raw, delimiter, spaced) == "open":
                    held, size = [line], len(raw)
                    continue
                cells = _loose(raw, delimiter)
            if any(map(str.strip, cells)):
                yield line[0], raw, cells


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


def _strict(raw: str, delimiter: str, spaced: bool) -> list[str]:
    return next(csv.reader([raw], delimiter=delimiter, strict=True, skipinitialspace=spaced))


def _state(raw: str, delimiter: str, spaced: bool) -> str:
    try:
        _strict(raw, delimiter, spaced)
    except csv.Error as error:
        return "open" if "end of data" in str(error) else "broken"
    return "closed"


def _loose(raw: str, delimiter: str) -> list[str]:
    """The cells of a line whose quotes break the rules: only a pair around a whole cell is taken off.

    >>> _loose('ham,"Hi" he said', ","), _loose('"ham" ,"a "big" one, too"', ",")
    (['ham', '"Hi" he said'], ['ham', 'a "big" one, too'])
    """
    edge = re.escape(delimiter)
    cells = re.findall(rf'{edge}(?: *"(.*?)" *(?={edge}|$)|([^{edge}]*))', delimiter + raw)
    return [wrapped.replace('""', '"') or bare for wrapped, bare in cells]


def _are_rows(held: list[Line], dialect: Dialect) -> bool:
    """Whether the lines under an opening quote look like rows, and not like the rest of one cell."""
    if dialect.width < 2 or (dialect.delimiter == "\t" and held[0][1].count("\t") < dialect.width - 1):
        return False
    counts = [text.count(dialect.delimiter) for _, text in held[1:] if text.strip()]
    return sum(count >= dialect.width - 1 for count in counts) > 0.8 * len(counts)


def _unclosed() -> InvalidRecord:
    return InvalidRecord("invalid_record", 'A quoted cell is not closed. Inside one, write " as "".')
