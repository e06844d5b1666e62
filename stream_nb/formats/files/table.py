"""CSV and TSV: finding the delimiter and the header, and turning rows into records."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, compress, count, dropwhile, filterfalse, islice
from operator import itemgetter, not_
from typing import Any, NamedTuple

from msgspec.structs import replace

from stream_nb.core.batch import Batch
from stream_nb.core.columns import Columns
from stream_nb.core.errors import InvalidRecord, StreamNBError
from stream_nb.core.settings import FileOptions
from stream_nb.formats.files.layout import FEEDBACK_FIELDS, Layout, Wanted, folded, is_prose, matches
from stream_nb.formats.files.rows import Dialect, rows, uses_quotes
from stream_nb.formats.files.spelling import AMBIGUOUS_MARKS, MISSING_MARKS, Spelling
from stream_nb.formats.files.text import Block, Unit, in_blocks, lines
from stream_nb.formats.labels import DOCCANO
from stream_nb.formats.parsing import RecordParser

_Cells = list[str]  # of one row

TITLE_ROWS = 20
_DELIMITERS = "\t,;|"
_TOTAL = re.compile(r"\s*((grand |sub)?totals?|sum|summe|gesamt|totale|合计|合計|итого):?\s*", re.IGNORECASE)


class Header(NamedTuple):
    columns: list[str]
    dialect: Dialect
    last_line: int  # 0 without a header
    titles: int  # rows above it


def delimited(head: str, name: str, options: FileOptions, labelled: bool | None) -> "Table":
    """The table whose text starts with `head`."""
    first = head.split("\n")[:-1]
    header = _find_header(first, name, list(Wanted(options.fields, labelled).flags), options)
    return Table(header, first_rows(first, header), name, options, labelled)


def first_rows(lines: list[str], header: Header) -> Iterator[_Cells]:
    body = rows(islice(enumerate(lines, 1), header.last_line, None), header.dialect, 2**31)
    return (row[2] for row in body if row and isinstance(row[2], list))


def _find_header(lines: list[str], name: str, wanted: Sequence[str], options: FileOptions) -> Header:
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


def likeliest_header(sample: list[_Cells], wanted: Sequence[str]) -> tuple[tuple[int, ...], int]:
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


class Table(Layout):
    has_rows = True

    def __init__(
        self, header: Header, sample: Iterable[_Cells], name: str, options: FileOptions, labelled: bool | None
    ) -> None:
        super().__init__(name, options, labelled)
        fields = options.fields
        self.columns, self._dialect, self._header_end, titles = header
        if not any(self.columns):
            raise StreamNBError(f"{name} has no header. Add one, or give --columns such as label,text.")
        self._folded = list(map(folded, self.columns))
        self._first_names = {self.columns[0], self.columns[0].upper(), self.columns[0].title()}
        if titles:
            skipped = f"skipped the {self.unit}s above the header"
            self.notices.append(f"{name}: {skipped}, which is on {self.unit} {header.last_line}.")

        wanted = Wanted(fields, labelled)
        self._places = places = {one: some for one in wanted.read if (some := matches(one, self.columns))}
        for field, some in places.items():
            if len(some) > 1 and field not in fields.text_field:
                raise StreamNBError(f"{name} has {len(some)} columns named {field!r}. Rename all but one.")
        parts = places.keys() & wanted.counted
        self.identities = wanted.identities([(field, at) for field in parts for at in places[field]])
        self.has_content, self.has_ids = not wanted.content.isdisjoint(places), wanted.has_ids(parts)
        # The parser is quicker without numbers and categories, so it is told only of those that are here.
        numeric = tuple(filter(places.get, fields.numeric_field))
        categorical = tuple(filter(places.get, fields.categorical_field))
        separator = fields.label_separator or (DOCCANO if fields.multi_label else None)
        present = replace(
            fields, numeric_field=numeric, categorical_field=categorical, label_separator=separator
        )
        self._parser = RecordParser(present, options.limits, feedback=labelled is not False)
        # Whether an unread column looks like the text. Only a table without one needs to know.
        read = {place for some in places.values() for place in some}
        unread = (cell for row in islice(sample, 200) for at, cell in enumerate(row) if at not in read)
        has_prose = places.keys().isdisjoint(fields.text_field) and any(map(is_prose, unread))
        if problem := wanted.lacking(self.columns, places.keys(), has_prose):
            headless = "" if options.columns else ", or give --columns if that row is not a header"
            raise StreamNBError(f"{name} {problem}{headless}.")

        texts = [place for name in fields.text_field for place in places.get(name, ())]
        self._named = max(index for index, column in enumerate(self.columns) if column) + 1
        self._text_is_last = self._named - 1 in texts
        # With a second column that may hold delimiters, there is no telling which of the two spilled.
        plain = {"", *map(folded, (fields.label_field, *fields.id_fields, fields.ts_field, *FEEDBACK_FIELDS))}
        plain.add(folded(fields.weight_field or ""))
        self._only_text_spills = plain.issuperset(self._folded[: self._named - 1])
        if not texts and self.has_content and has_prose:
            self.notices.append(f"{name} has no column named 'text', so no text is read. See --text-field.")
        # Exports leave off the empty cells at the end of a row, such as the comments that it does not have.
        self._needed = max(places.get(name, [0])[0] for name in (*fields.text_field, fields.label_field)) + 1
        ts = fields.ts_field if fields.ts_field in parts else None
        self._spelling = Spelling(filter(places.get, wanted.numbers), ts, options)
        # An id of NA is taken as missing, since the rows that share it would otherwise replace each other.
        marked = fields.label_field, fields.weight_field, *fields.categorical_field, *fields.meta_field
        marks = dict.fromkeys(filter(None, marked), MISSING_MARKS)
        marks |= dict.fromkeys((*fields.id_fields, *FEEDBACK_FIELDS), MISSING_MARKS | AMBIGUOUS_MARKS)
        self._marks = [(n, marks[n]) for n in places if n in marks and n not in fields.text_field]

    def split(self, chunks: Iterable[str]) -> Iterator[Block | None]:
        blocks = lines(chunks, self._longest)
        each = chain.from_iterable(enumerate(block[1], block[0]) if block else [None] for block in blocks)
        body = dropwhile(lambda line: line is None or line[0] <= self._header_end, each)
        return in_blocks(filterfalse(self._is_header, rows(body, self._dialect, self._longest)))

    def _is_header(self, row: Unit | None) -> bool:
        """Exports that were joined together repeat the header."""
        if not (row and type(cells := row[2]) is list and str(cells[0]).strip() in self._first_names):
            return False
        return len(cells) > 1 and [folded(str(cell).strip()) for cell in cells] == self._folded

    def survey(self, blocks: Iterable[Block]) -> None:
        def objects() -> Iterator[tuple[int, dict[str, str]]]:
            for numbers, _, cells in blocks:
                if not self._spelling.is_plain(columns := self._columns(cells)[0]):
                    yield from zip(numbers, Columns(columns), strict=True)

        commas_likely = self._dialect.delimiter == ";"
        self.notices += self._spelling.settle(self._name, self.unit, objects(), commas_likely=commas_likely)

    def _columns(self, cells: Sequence[Any]) -> tuple[dict[str, list[str]], dict[int, InvalidRecord]]:
        """The cells that are read, by field, and the faults of the rows that are left blank in them."""
        fitted: list[Any] = list(map(self._fitted, cells))
        faults = {at: row for at, row in enumerate(fitted) if type(row) is not list}
        for at in faults:
            fitted[at] = [""] * self._named
        return {name: list(map(_reader(places), fitted)) for name, places in self._places.items()}, faults

    def items(self, block: Block) -> Batch:
        columns, faults = self._columns(block[2])
        for name, marks in self._marks:
            for mark in sorted(marks.intersection(map(str.strip, columns[name]))):
                columns[name] = ["" if cell.strip() == mark else cell for cell in columns[name]]
                if (notice := f"{self._name}: reading {name} {mark} as missing.") not in self.notices:
                    self.notices.append(notice)
        objects, is_plain = Columns(columns), self._spelling.is_plain(columns)
        batch = self._parser.parse_many(objects if is_plain else list(map(self._spelling.respelled, objects)))
        texts = [columns[name] for name in self._options.fields.text_field if name in columns]
        for at in compress(count(), map(not_, texts[0])) if texts else ():
            is_sum = at not in faults and _TOTAL.fullmatch(str(block[2][at][0]))
            if is_sum and not any(cells[at] for cells in texts):
                faults[at] = InvalidRecord("invalid_record", "This row has totals and no text. Delete it.")
        for at, fault in faults.items():
            batch[at] = fault
        return batch

    def original(self, raw: str, cells: _Cells | InvalidRecord | None) -> object:
        if cells is not None and isinstance(fitted := self._fitted(cells), list):
            obj = {name: cell for name, cell in zip(self.columns, fitted, strict=False) if name}
            for places in self._places.values():
                if len(places) > 1:
                    obj[self.columns[places[0]]] = _reader(places)(fitted)
            return obj
        return raw

    def adopt(self, conventions: dict[str, str]) -> None:
        self._spelling.adopt(conventions)

    def context(self, cells: Any) -> dict[str, Any]:
        context = {"format": "csv", "columns": self.columns, "delimiter": self._dialect.delimiter}
        quoting = {} if self._dialect.quoted else {"quoted": False}
        return {**context, **quoting, "conventions": self._spelling.conventions()}

    def _fitted(self, cells: _Cells | InvalidRecord) -> _Cells | InvalidRecord:
        """One cell a column. Text in the last column may hold delimiters that nobody quoted."""
        if isinstance(cells, InvalidRecord) or len(cells) == self._named:
            return cells
        named, filled = self._named, len(cells)
        while filled > named and not cells[filled - 1].strip():
            filled -= 1
        if filled > named and self._text_is_last and (self._only_text_spills or filled <= len(self.columns)):
            return [*cells[: named - 1], self._dialect.delimiter.join(cells[named - 1 : filled])]
        if self._needed <= filled <= len(self.columns):
            return cells[:named] + [""] * (named - filled)
        remedy = f" Put quotes around text that holds {self._dialect.delimiter!r}." if filled > named else ""
        return InvalidRecord("invalid_record", f"Expected {named} cells, found {filled}.{remedy}")


def _reader(places: list[int]) -> Callable[[_Cells], str]:
    """Gives a row's cell, or joins those of several columns that have one name."""
    if len(places) == 1:
        return itemgetter(places[0])
    return lambda row: "\n".join(row[place] for place in places if row[place].strip())
