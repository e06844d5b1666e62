"""A file of records: checked as a whole first, then read in batches."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord, InvalidSetting, StreamNBError, shown
from stream_nb.core.records import Item, Record, can_start_a_model, members
from stream_nb.core.settings import FileOptions
from stream_nb.formats.debezium import row_of
from stream_nb.formats.files.elements import BrokenJson
from stream_nb.formats.files.folders import PARQUET, label_of
from stream_nb.formats.files.layout import Layout, matches
from stream_nb.formats.files.messages import Lines, Messages, holds_mail
from stream_nb.formats.files.objects import FastText, Json, is_fasttext
from stream_nb.formats.files.rejects import Rejects, entry_for, is_rejects
from stream_nb.formats.files.spelling import EXPONENT, reject_rounded, rounded_ids
from stream_nb.formats.files.table import TITLE_ROWS, Table, delimited
from stream_nb.formats.files.text import Block, Text
from stream_nb.formats.files.workbook import SIGNATURES, chosen_sheet
from stream_nb.formats.labels import NO_SEPARATOR, joined_label

_UNDECODED = re.compile("[\ud800-\udfff]")  # stands for bytes that are not in the encoding
_BATCH_CHARACTERS = 2**24  # several of the learner's commits, which it overlaps within one batch
_LABELS_SURVEYED = 5000  # records
_JSON_LINE = re.compile(r'^[ \t]*\{\s*["}]', re.MULTILINE)
_COMMENTS = re.compile(r"\A(?:\s*+(?://|#|```).*\n)++")
_OBJECT_OVER_LINES = re.compile(r'\s*\{(?:[^\n]*[,:{\[])?[ \t]*\n\s*"')
_ARRAY = re.compile(r"\s*\[(?![^\n]*\][ \t]*\n\s*\{)")  # but not a bad first line of JSON Lines


class FileBatch:
    """Records in file order, one entry each in `items`, `lines` and `raws`."""

    def __init__(self, file: "RecordFile", parts: list[tuple[Block, Batch]], is_last: bool) -> None:
        self.file, self.is_table, self.is_last = file, isinstance(file.layout, Table), is_last
        blocks, batches = zip(*parts, strict=True)
        lines, raws, self._blocks_of_cells = zip(*blocks, strict=True)
        self.lines, self.raws = list(chain(*lines)), list(chain(*raws))
        self.items = Batch.joined(batches)
        self.reported: set[int] = set()  # places of the rejects that the user has been told of

    @cached_property
    def _cells(self) -> list[Any]:
        """Seldom needed, and a Parquet file has to build them."""
        return list(chain(*self._blocks_of_cells))

    def drop_skipped(self) -> int:
        """Takes out the records that an option passes over, and returns their number."""
        places, before = self.items.unskipped(), len(self.items)
        if len(places) < before:
            self.items = self.items.taken(places)
            self.lines, self.raws, self._cells = (
                [column[at] for at in places] for column in (self.lines, self.raws, self._cells)
            )
        return before - len(places)

    def original(self, index: int) -> object:
        raw = self.raws[index].encode(errors="replace").decode()
        # A row with bytes in another encoding has no cells that could be shown.
        return self.file.layout.original(raw, self._cells[index] if raw == self.raws[index] else None)

    def place(self, index: int) -> str:
        return self.file.layout.place(self._cells[index])

    def reject_entry(self, index: int) -> dict[str, Any]:
        """What a rejects file keeps of a record, apart from its fault."""
        file, line, raw = self.file, self.lines[index], self.raws[index]
        raw, name = (
            file.layout.kept(raw, self._cells[index]),
            self.place(index).encode(errors="replace").decode(),
        )
        place = {"file": name, "sheet": file.layout.sheet, "line": line}
        longest = file.options.limits.max_record_bytes
        return entry_for(place, file.address, raw, longest) | file.layout.context(self._cells[index])

    def as_object(self, index: int) -> dict[str, Any]:
        """A good record with all its keys, such that as JSON with a person's label it would read the same.

        Only a table says `NA` for a missing value, and may settle what a comma means, so those cells give
        way to what was read from them.
        """
        record, original, fields = self.items[index], self.original(index), self.file.options.fields
        assert isinstance(record, Record)
        original = row_of(original) if fields.has_events else original
        obj = dict(original) if isinstance(original, dict) else {fields.text_field[0]: record.text}
        obj.pop("label_source", None)  # as `tag` writes it
        read: dict[str, object] = {} if fields.no_ids else dict(fields.id_values(record.id))
        named = (fields.categorical_field, record.categorical), (fields.numeric_field, record.numeric)
        for names, values in named:
            read |= {name: (values or {}).get(name) for name in names if name not in fields.text_field}
        columns = self.file.layout.columns
        return obj | {columns[at]: value for name, value in read.items() for at in matches(name, columns)}


class RecordFile:
    """Raises `StreamNBError` at once for whatever leaves the file open to several readings.

    `labelled` is True where labels are needed, False where they are ignored, and None if optional.
    """

    def __init__(
        self,
        path: str,
        options: FileOptions,
        *,
        labelled: bool | None = None,
        progress: Callable[[int], None] = lambda more: None,
    ) -> None:
        self.path, self.options, self._labelled = str(path), options, labelled
        self.text = Text(self.path, options.encoding, progress)
        self.name = self.text.name
        self._has_exponents = False
        if options.label_from_folder and options.fields.label is not None:
            raise InvalidSetting("Give --label or --label-from-folder, not both.")
        self.layout = self._find_layout()
        # What tells this file from every other, in positions and in a rejects file.
        self.address = bytes(Path(self.path).resolve()).decode(errors="backslashreplace")
        self.address += f"[{self.layout.sheet}]" if self.layout.sheet else ""
        self.layout.survey(self._preview())
        if self.layout.has_ids and (found := self._rounded_ids()):
            cause = "floating point" if self.layout.rounded_id and not self.layout.sheet else "a spreadsheet"
            problem = f"{self.name} has ids that {cause} has rounded, such as {found}"
            if labelled is not False:
                raise StreamNBError(
                    f"{problem}, so different records would replace each other. Export the file again with "
                    "its ids as text, or give --no-ids."
                )
            self.layout.notices.append(f"{problem}. They may not tell records apart; --no-ids ignores them.")
        if labelled is not False and not isinstance(self.layout, Messages | Rejects):
            self._check_lists()
        self.text.progress = lambda more: None
        self.text.opening = self.text.opening[:8]  # a folder may have thousands of files

    def _find_layout(self) -> Layout:
        given, opening = self.options.format, self.text.opening
        holds_rejects = is_rejects(opening.decode(errors="replace"), self.options, self._labelled)
        is_mail = given == "mail" or (given is None and holds_mail(opening, self.path))
        if self.text.is_folder or (is_mail and not holds_rejects):
            return Messages(self.name, self.options, self._labelled)
        if self.options.label_from_folder and not holds_rejects:
            fields = replace(self.options.fields, label=label_of(Path(self.path)))
            self.options = replace(self.options, fields=fields)
        if PARQUET.match(self.text.opening):
            from stream_nb.formats.files.parquet import Parquet

            return Parquet(self.text, self.options, self._labelled)
        if self.text.opening.startswith(SIGNATURES):
            return chosen_sheet(self.text, self.options, self._labelled)
        # A rejects file is read with the options of the file that it came from, which need not fit it.
        if holds_rejects:
            self.text.encoding = "utf-8"
        elif kind := {"parquet": "a Parquet file", "xlsx": "a workbook"}.get(self.options.format or ""):
            raise StreamNBError(f"{self.name} is not {kind}. Leave out --format, or check the file.")
        while True:
            head, final = self.text.head()
            if "\0" in head[:4]:
                raise self.text.wrong_encoding("or is no text at all")
            self._scan()  # first, so that a wrong encoding is not reported as a missing column
            if is_rejects(head, self.options, self._labelled):
                by_line = _format(head, self.path, FileOptions(format="json")) == "jsonl"
                return Rejects(self.name, self.options, self._labelled, by_line)
            if given == "lines":
                return Lines(self.name, self.options, self._labelled)
            kind = _format(head, self.path, self.options)
            if kind == "fasttext":
                return FastText(self.name, self.options, self._labelled)
            if kind == "table" and (final or "\n" in head):
                try:
                    return delimited(head, self.name, self.options, self._labelled)
                except StreamNBError as error:
                    # A slow writer may have sent no more than a title so far.
                    if final or head.count("\n") > TITLE_ROWS:
                        if given or self.path.lower().removesuffix(".gz").endswith((".csv", ".tsv")):
                            raise
                        raise StreamNBError(
                            f"{error} If each line is a message, give --format lines."
                        ) from None
            elif kind != "table" and (final or "}" in head):
                return self._json(head, by_line=kind == "jsonl")

    def _json(self, head: str, by_line: bool) -> Json:
        at = self.options.records_at
        by_line = by_line and at in (None, ".")
        layout = Json(self.text.preview(), self.name, self.options, self._labelled, by_line)
        wrapping = "" if at or self.options.fields.has_events else layout.wrapping(head)
        if layout.problem or wrapping:
            raise StreamNBError(f"{layout.problem} {wrapping}".strip())
        return layout

    def _scan(self) -> None:
        line, previous, self._has_exponents = 1, "", False
        for chunk in self.text.preview():
            if not chunk.isascii() and (found := _UNDECODED.search(chunk)):
                line += chunk.count("\n", 0, found.start())
                raise self.text.wrong_encoding(f"at line {line}")
            self._has_exponents |= bool(EXPONENT.search(previous[-4:] + chunk))
            line, previous = line + chunk.count("\n"), chunk

    def _preview(self) -> Iterator[Block]:
        try:
            yield from filter(None, self.layout.blocks(self.text, preview=True))
        except BrokenJson:
            if self.text.previews_all:
                raise

    def _preview_items(self) -> Iterator[Item]:
        return chain.from_iterable(map(self.layout.items, self._preview()))

    def _rounded_ids(self) -> str:
        if self.layout.rounded_id:
            return repr(self.layout.rounded_id)
        return rounded_ids(self._preview_items(), self._has_exponents or self.layout.has_exponents)

    def _check_lists(self) -> None:
        """Several labels must not pass for one class. A lone list among many labels is just rejected."""
        if (fields := self.options.fields).label_separator == NO_SEPARATOR:
            return
        surveyed = islice(self._preview_items(), _LABELS_SURVEYED)
        items = [Record(label=one.label) if isinstance(one, Record) else one for one in surveyed]  # no texts
        lists = [one for one in items if isinstance(one, InvalidRecord) and one.option == "multi_label"]
        given = (members(one.label) for one in items if isinstance(one, Record))
        joined = joined_label({one[0] for one in given if len(one) == 1 and isinstance(one[0], str)})
        if len(lists) > 1 or (lists and len(items) < 3):
            raise StreamNBError(
                f"{self.name} has records with several labels: {lists[0].message} To learn them all, make "
                "the model with --multi-label."
            )
        if joined and not fields.label_separator:
            label, separator = joined
            options = ["--multi-label"] * (not fields.multi_label)
            options += [f"--label-separator {shlex.quote(separator)}"] if separator else []
            raise StreamNBError(
                f"{self.name} has labels that look like lists, such as {shown(label)}. To learn each part as "
                f"a label, give {' '.join(options)}. If each is one class, give --label-separator none."
            )

    def may_teach(self) -> bool:
        """False if it is certain that no record has both content and a label."""
        if not self.text.previews_all:
            return self.layout.has_content
        return any(map(can_start_a_model, self._preview_items()))

    def blocks(self) -> Iterator[Block | None]:
        """Every record from the start, and None when a pipe pauses."""
        return self.layout.blocks(self.text, preview=False)

    def batches(self, size: int = 5000, blocks: Iterable[Block | None] | None = None) -> Iterator[FileBatch]:
        """Batches of at most `size` records: fewer if they are long, or come slowly."""
        parts: list[tuple[Block, Batch]] = []
        room, characters = size, 0
        for block in self.blocks() if blocks is None else blocks:
            (lines, raws, cells), at = block or ((), (), ()), 0
            while at < len(raws) or (parts and block is None):
                if block is None or not room or characters >= _BATCH_CHARACTERS:
                    yield FileBatch(self, parts, is_last=False)
                    parts, room, characters = [], size, 0
                    continue
                start, at = at, at + room
                some = lines[start:at], raws[start:at], cells[start:at]
                # Parsed a block at a time, while its text is still in the processor's cache.
                parts.append((some, batch := self._parsed(some)))
                room -= len(some[1])
                characters += max(sum(map(len, some[1])), sum(map(len, batch.texts)))
        if parts:
            yield FileBatch(self, parts, is_last=True)

    def _parsed(self, block: Block) -> Batch:
        """The check beforehand has seen neither the rest of a pipe, nor what a file has gained since."""
        batch = self.layout.items(block)
        has_undecoded = any(map(_UNDECODED.search, filterfalse(str.isascii, block[1])))
        for at, raw in enumerate(block[1]) if has_undecoded else ():
            if _UNDECODED.search(raw):
                message = f"The bytes are not {self.text.encoding}."
                batch[at] = InvalidRecord("invalid_record", message, option="encoding")
        if not (self.text.previews_all or self._labelled is False):
            reject_rounded(batch)
        return batch


def _format(head: str, path: str, options: FileOptions) -> str:
    """jsonl, json, fasttext or table. The text decides, since files are often misnamed."""
    given = options.format
    if given in ("jsonl", "fasttext") or not head.strip():
        return "fasttext" if given == "fasttext" else "jsonl"
    if given in ("csv", "tsv") or (not given and (options.columns or options.delimiter)):
        return "table"
    name = path.lower().removesuffix(".gz")
    head = _COMMENTS.sub("", head)
    if _OBJECT_OVER_LINES.match(head):
        return "json"
    if _ARRAY.match(head) and (given or name.endswith(".json") or re.match(r"\s*\[\s*([{\]]|$)", head)):
        return "json"
    if given or name.endswith((".json", ".jsonl", ".ndjson")) or _JSON_LINE.match(head.lstrip()):
        return "jsonl"
    if is_fasttext(head, options):
        return "fasttext"
    opening = "\n".join(head.split("\n", 5)[:5])
    return "jsonl" if not name.endswith((".csv", ".tsv")) and _JSON_LINE.search(opening) else "table"
