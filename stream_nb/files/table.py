"""CSV and TSV: rows to records."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, dropwhile, filterfalse, islice, repeat
from operator import itemgetter
from typing import Any

from stream_nb.batch import Batch
from stream_nb.errors import InvalidRecord, StreamNBError
from stream_nb.files.header import find_header
from stream_nb.files.names import (
    DEFAULT_FIELDS,
    FEEDBACK_FIELDS,
    content_of,
    flags_of,
    folded,
    listed,
    matches,
    names_read,
    numbers_read,
    selection_of,
    without_meta,
)
from stream_nb.files.options import FileOptions
from stream_nb.files.rows import rows
from stream_nb.files.spelling import AMBIGUOUS_MARKS, MISSING_MARKS, Spelling
from stream_nb.files.text import Block, Unit, in_blocks, lines, records
from stream_nb.parsing import RecordParser
from stream_nb.records import Record


class Table:
    def __init__(self, head: str, name: str, options: FileOptions, labelled: bool | None) -> None:
        self._name, self._longest, fields = name, options.limits.max_record_bytes, options.fields
        self._parser = RecordParser(fields, options.limits, feedback=labelled is not False)
        self._column_parser = RecordParser(
            without_meta(fields), options.limits, feedback=labelled is not False
        )
        self._meta, self._longest_meta = fields.meta_field, options.limits.max_id_length
        flags = flags_of(fields)
        header = find_header(head.split("\n")[:-1], name, list(flags), options)
        self.columns, self._dialect, self._header_end, titles = header
        if not any(self.columns):
            raise StreamNBError(f"{name} has no header. Add one, or give --columns such as label,text.")
        self._folded = list(map(folded, self.columns))
        self._first_names = {self.columns[0], self.columns[0].upper(), self.columns[0].title()}
        skipped = f"{name}: skipped the lines above the header, which is on line {header.last_line}."
        self.notices = [skipped] if titles else []

        names = names_read(fields, labelled)
        self._places = places = {name: place for name in names if (place := self._place(name)) is not None}
        # Meta fields change no count, so naming one must not make a learned file look new.
        parts, roles = (
            places.keys() & names_read(without_meta(fields), labelled),
            flags_of(without_meta(fields)),
        )
        self.identity = [
            *sorted((roles.get(name, name), places[name]) for name in parts),
            *selection_of(fields),
        ]
        self.has_content = not content_of(fields).isdisjoint(places)
        self.has_ids = fields.id_field in parts
        self._usual = fields.text_field[0], fields.label_field, fields.id_field, fields.ts_field
        self._is_usual = fields.text_field[0] in parts and parts <= set(self._usual)
        needed = (set(names) - DEFAULT_FIELDS).union(fields.meta_field, dict(fields.only))
        if labelled and "retract" not in places:
            needed.add(fields.label_field)
        if not (self.has_content or (labelled is not False and self.has_ids and not self._has_prose(head))):
            needed.update(fields.text_field)
        if missing := [name for name in flags if name in needed and name not in places]:
            headless = "" if options.columns else ", or give --columns if that row is not a header"
            raise StreamNBError(
                f"{name} has no column named {' or '.join(map(repr, missing))}; it has {listed(self.columns)}"
                f". Choose with {' and '.join(dict.fromkeys(map(flags.__getitem__, missing)))}{headless}."
            )

        texts = [places[name] for name in fields.text_field if name in places]
        self._named = max(index for index, column in enumerate(self.columns) if column) + 1
        self._text_is_last = self._named - 1 in texts
        # With a second column that may hold delimiters, there is no telling which of the two spilled.
        plain = {"", *map(folded, (fields.label_field, fields.id_field, fields.ts_field, *FEEDBACK_FIELDS))}
        plain.add(folded(fields.weight_field or ""))
        self._only_text_spills = plain.issuperset(self._folded[: self._named - 1])
        if not texts and self.has_content and self._has_prose(head):
            self.notices.append(f"{name} has no column named 'text', so no text is read. See --text-field.")
        self._needed = max([*texts, places.get(fields.label_field, 0)]) + 1
        ts = fields.ts_field if fields.ts_field in parts else None
        self._spelling = Spelling(numbers_read(fields, labelled), ts, options)
        # An id of NA is taken as missing, since the rows that share it would otherwise replace each other.
        marks = dict.fromkeys(
            (fields.label_field, *fields.categorical_field, *fields.meta_field), MISSING_MARKS
        )
        marks |= {fields.weight_field: MISSING_MARKS} if fields.weight_field else {}
        marks |= dict.fromkeys((fields.id_field, *FEEDBACK_FIELDS), MISSING_MARKS | AMBIGUOUS_MARKS)
        self._marks = [(n, marks[n]) for n in places if n in marks and n not in fields.text_field]

    def _place(self, name: str) -> int | None:
        found = matches(name, self.columns)
        if len(found) > 1:
            raise StreamNBError(f"{self._name} has {len(found)} columns named {name!r}. Rename all but one.")
        return found[0] if found else None

    def _has_prose(self, head: str) -> bool:
        """Whether an unread column looks like the text, so that this is no list of labels by id."""
        sample = [row for _, _, row in islice(records(self.split([head])), 200) if isinstance(row, list)]
        unread = [c for cells in sample for i, c in enumerate(cells) if i not in self._places.values()]
        return any(len(cell.split()) > 2 or len(cell.encode(errors="replace")) > 40 for cell in unread)

    def split(self, chunks: Iterable[str]) -> Iterator[Block | None]:
        blocks = lines(chunks, self._longest)
        each = chain.from_iterable(enumerate(block[1], block[0]) if block else [None] for block in blocks)
        body = dropwhile(lambda line: line is None or line[0] <= self._header_end, each)
        return in_blocks(filterfalse(self._is_header, rows(body, self._dialect, self._longest)))

    def _is_header(self, row: Unit | None) -> bool:
        """Exports that were joined together repeat the header."""
        if not (row and type(cells := row[2]) is list and cells[0].strip() in self._first_names):
            return False
        return len(cells) > 1 and [folded(cell.strip()) for cell in cells] == self._folded

    def survey(self, blocks: Iterable[Block]) -> None:
        def objects() -> Iterator[tuple[int, dict[str, str]]]:
            for numbers, _, cells in blocks:
                if not self._spelling.is_plain(columns := self._columns(cells)[0]):
                    yield from zip(numbers, _objects(columns), strict=True)

        is_semicolon = self._dialect.delimiter == ";"
        self.notices += self._spelling.settle(self._name, objects(), commas_likely=is_semicolon)

    def _columns(self, cells: Sequence[Any]) -> tuple[dict[str, list[str]], dict[int, InvalidRecord]]:
        """The cells that are read, by field, and the faults of the rows that are left blank in them."""
        fitted: list[Any] = list(map(self._fitted, cells))
        faults = {at: row for at, row in enumerate(fitted) if type(row) is not list}
        for at in faults:
            fitted[at] = [""] * self._named
        return {name: list(map(itemgetter(place), fitted)) for name, place in self._places.items()}, faults

    def items(self, block: Block) -> Batch:
        columns, faults = self._columns(block[2])
        for name, marks in self._marks:
            for mark in sorted(marks.intersection(map(str.strip, columns[name]))):
                columns[name] = ["" if cell.strip() == mark else cell for cell in columns[name]]
                if (notice := f"{self._name}: reading {name} {mark} as missing.") not in self.notices:
                    self.notices.append(notice)
        text, *others = self._usual
        meta = {name: list(map(str.strip, columns[name])) for name in self._meta}
        meta_fits = max(map(len, chain(*meta.values())), default=0) <= self._longest_meta
        if self._is_usual and meta_fits and self._spelling.is_plain(columns):
            batch = self._column_parser.parse_columns(columns[text], *map(columns.get, others))
            _add_meta(batch, meta)
        else:
            batch = self._parser.parse_many(list(map(self._spelling.respelled, _objects(columns))))
        for at, fault in faults.items():
            batch[at] = fault
        return batch

    def original(self, raw: str, cells: list[str] | InvalidRecord | None) -> object:
        if cells is not None and isinstance(fitted := self._fitted(cells), list):
            return {name: cell for name, cell in zip(self.columns, fitted, strict=False) if name}
        return raw

    def _fitted(self, cells: list[str] | InvalidRecord) -> list[str] | InvalidRecord:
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


def _add_meta(batch: Batch, columns: dict[str, list[str]]) -> None:
    for at, cells in enumerate(_objects(columns)):
        meta = cells if all(cells.values()) else {name: cell for name, cell in cells.items() if cell}
        if isinstance(other := batch.others.get(at), Record):
            other.meta = meta or None
        elif meta and other is None:
            batch.metas[at] = meta


def _objects(columns: dict[str, list[str]]) -> Iterator[dict[str, str]]:
    return map(dict, map(zip, repeat(columns), zip(*columns.values(), strict=True)))
