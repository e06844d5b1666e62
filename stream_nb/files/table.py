"""CSV and TSV: rows to records."""

from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice
from typing import Any

from stream_nb.errors import InvalidRecord, StreamNBError, flag
from stream_nb.files.header import find_header
from stream_nb.files.names import FEEDBACK_FIELDS, flags_of, folded, listed, matches
from stream_nb.files.rows import Row, rows
from stream_nb.files.spelling import Spelling
from stream_nb.files.text import lines
from stream_nb.parsing import RecordParser
from stream_nb.records import Item
from stream_nb.settings import InputFields, Limits, RawOptions, given


class Table:
    def __init__(
        self, head: str, name: str, fields: InputFields, options: RawOptions, labelled: bool | None
    ) -> None:
        self._name = name
        self._limits = Limits.of(options)
        self._parser = RecordParser(fields, self._limits, feedback=labelled is not False)
        header = find_header(head.split("\n")[:-1], name, list(flags_of(fields)), options)
        if not any(header.columns):
            raise StreamNBError(f"{name} has no header. Add one, or give --columns such as label,text.")
        self.columns, self._dialect, self._header_end = header.columns, header.dialect, header.last_line
        self._folded = list(map(folded, self.columns))
        self._first_names = {self.columns[0], self.columns[0].upper(), self.columns[0].title()}
        skipped = f"{name}: skipped the lines above the header, which is on line {header.last_line}."
        self.notices = [skipped] if header.titles else []

        unread = {fields.label_field, fields.ts_field, *FEEDBACK_FIELDS} if labelled is False else set()
        content = [*fields.text_field, *fields.numeric_field, *fields.categorical_field]
        names = [n for n in (*flags_of(fields), *FEEDBACK_FIELDS) if n in content or n not in unread]
        self._places = {name: place for name in names if (place := self._place(name)) is not None}
        self.has_content = any(name in self._places for name in content)
        self._require(head, fields, options, labelled, unread)

        texts = [self._places[name] for name in fields.text_field if name in self._places]
        self._named = max(index for index, column in enumerate(self.columns) if column) + 1
        self._text_is_last = self._named - 1 in texts
        # With a second column that may hold delimiters, there is no telling which of the two spilled.
        plain = {"", *map(folded, (fields.label_field, fields.id_field, fields.ts_field, *FEEDBACK_FIELDS))}
        self._only_text_spills = plain.issuperset(self._folded[: self._named - 1])
        if not texts and self.has_content and self._has_prose(head):
            self.notices.append(f"{name} has no column named 'text', so no text is read. See --text-field.")
        self._needed = max([*texts, self._places.get(fields.label_field, 0)]) + 1
        self._spelling = Spelling(fields, options, dated=fields.ts_field in self._places)
        self.identity = sorted((flags_of(fields).get(n, n), place) for n, place in self._places.items())

    def _place(self, name: str) -> int | None:
        found = matches(name, self.columns)
        if len(found) > 1:
            raise StreamNBError(f"{self._name} has {len(found)} columns named {name!r}. Rename all but one.")
        return found[0] if found else None

    def _require(
        self, head: str, fields: InputFields, options: RawOptions, labelled: bool | None, unread: set[str]
    ) -> None:
        asked = {flag(name) for name in given(options, InputFields.__struct_fields__)}
        defaults = flags_of(InputFields())
        needed = {
            n for n, f in flags_of(fields).items() if f in asked and n not in unread and n not in defaults
        }
        if labelled and "retract" not in self._places:
            needed.add(fields.label_field)
        by_id = labelled is not False and fields.id_field in self._places and not self._has_prose(head)
        if not (self.has_content or by_id):
            needed.update(fields.text_field)
        if missing := [name for name in flags_of(fields) if name in needed and name not in self._places]:
            flags = " and ".join(dict.fromkeys(flags_of(fields)[name] for name in missing))
            headless = "" if options.get("columns") else ", or give --columns if that row is not a header"
            raise StreamNBError(
                f"{self._name} has no column named {' or '.join(map(repr, missing))}; "
                f"it has {listed(self.columns)}. Choose with {flags}{headless}."
            )

    def _has_prose(self, head: str) -> bool:
        """Whether an unread column looks like the text, so that this is no list of labels by id."""
        sample = [row[2] for row in islice(self.split([head]), 200) if row and isinstance(row[2], list)]
        unread = [c for cells in sample for i, c in enumerate(cells) if i not in self._places.values()]
        return any(len(cell.split()) > 2 or len(cell.encode(errors="replace")) > 40 for cell in unread)

    def split(self, chunks: Iterable[str]) -> Iterator[Row | None]:
        longest = self._limits.max_record_bytes
        body = dropwhile(lambda line: line is None or line[0] <= self._header_end, lines(chunks, longest))
        for row in rows(body, self._dialect, longest):
            # Exports that were joined together repeat the header.
            if not (row and isinstance(row[2], list) and self._is_header(row[2])):
                yield row

    def _is_header(self, cells: list[str]) -> bool:
        if len(cells) < 2 or cells[0].strip() not in self._first_names:
            return False
        return [folded(cell.strip()) for cell in cells] == self._folded

    def survey(self, chunks: Iterable[str]) -> None:
        if not self._spelling.columns:
            return
        for row in self.split(chunks):
            if row and isinstance(values := self._values(row[2]), dict):
                self._spelling.survey(row[0], values)
        self.notices += self._spelling.settle(self._name, commas_likely=self._dialect.delimiter == ";")

    def item(self, raw: bytes, cells: list[str] | InvalidRecord) -> Item:
        values = self._values(cells)
        if isinstance(values, dict):
            try:
                self._spelling.respell(values)
            except InvalidRecord as error:
                return error.with_traceback(None)
        return self._parser.parse(values)

    def original(self, raw: str, cells: list[str] | InvalidRecord) -> object:
        if isinstance(cells, list) and isinstance(fitted := self._fitted(cells), list):
            return {name: cell for name, cell in zip(self.columns, fitted, strict=False) if name}
        return raw

    def _values(self, cells: list[str] | InvalidRecord) -> dict[str, Any] | InvalidRecord:
        if isinstance(cells, list) and len(cells) != self._named:
            cells = self._fitted(cells)
        if isinstance(cells, InvalidRecord):
            return cells
        return {name: cells[place] for name, place in self._places.items()}

    def _fitted(self, cells: list[str]) -> list[str] | InvalidRecord:
        """One cell a column. Text in the last column may hold delimiters that nobody quoted."""
        named, filled = self._named, len(cells)
        while filled > named and not cells[filled - 1].strip():
            filled -= 1
        if filled > named and self._text_is_last and (self._only_text_spills or filled <= len(self.columns)):
            return [*cells[: named - 1], self._dialect.delimiter.join(cells[named - 1 : filled])]
        if self._needed <= filled <= len(self.columns):
            return cells[:named] + [""] * (named - filled)
        remedy = f" Put quotes around text that holds {self._dialect.delimiter!r}." if filled > named else ""
        return InvalidRecord("invalid_record", f"Expected {named} cells, found {filled}.{remedy}")
