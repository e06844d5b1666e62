"""A file of records: checked as a whole first, then read in batches."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from stream_nb.errors import InvalidRecord, StreamNBError
from stream_nb.files.header import TITLE_ROWS
from stream_nb.files.objects import Objects
from stream_nb.files.table import Table
from stream_nb.files.text import Progress, Text, checked
from stream_nb.parsing import KAFKA_KEY
from stream_nb.records import Item, Record
from stream_nb.settings import InputFields, RawOptions

# A record's first line, its text as it stands in the file, and a table row's cells.
Unit = tuple[int, str, Any]

_BATCH_CHARACTERS = 2**23
_JSON_LINE = re.compile(r'^[ \t]*\{\s*["}]', re.MULTILINE)
_PREAMBLE = re.compile(r"\A(?:\s*+(?://|#|```).*\n)++")
_OBJECT_OVER_LINES = re.compile(r'\s*\{(?:[^\n]*[,:{\[])?[ \t]*\n\s*"')
_ARRAY = re.compile(r"\s*\[(?![^\n]*\][ \t]*\n\s*\{)")


class Batch:
    """Records in file order, one entry each in `items`, `lines` and `raws`."""

    def __init__(self, file: "RecordFile", units: list[Unit], items: list[Item], is_last: bool) -> None:
        self.file = file
        self.items = items
        self.lines = [unit[0] for unit in units]
        self.raws = [unit[1] for unit in units]
        self.is_table = file.is_table
        self.is_last = is_last
        self.reported: set[int] = set()  # places of the rejects that the user has been told of
        self._units = units

    def original(self, index: int) -> object:
        """The JSON value, or a row's cells by column. Where neither could be made out, the text."""
        _, raw, cells = self._units[index]
        if isinstance(self.items[index], InvalidRecord):
            return self.file.layout.original(raw.encode(errors="replace").decode(), _clean(cells))
        return self.file.layout.original(raw, cells)


class RecordFile:
    """Raises `StreamNBError` at once for whatever leaves the file open to several readings.

    `labelled` is True where labels are needed, False where they are ignored, and None if optional.
    """

    layout: Table | Objects

    def __init__(
        self,
        path: str,
        options: RawOptions,
        *,
        labelled: bool | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.path = str(path)
        self.text = text = Text(self.path, options.get("encoding"), progress)
        self.name = text.name
        fields = InputFields.of(options)
        if fields.id_field == KAFKA_KEY:  # One settings file serves topics and files, and files have no keys.
            fields = msgspec.structs.replace(fields, id_field="id")
        self.layout = self._find_layout(fields, options, labelled)
        self.is_table = isinstance(self.layout, Table)

        chunks = checked(text.preview(), text)
        if text.previews_all and isinstance(self.layout, Objects) and not self.layout.by_line:
            deque(self.layout.split(checked(text.preview(), text)), maxlen=0)
        self.layout.survey(chunks)
        deque(chunks, maxlen=0)
        text.progress = None

    def _find_layout(
        self, fields: InputFields, options: RawOptions, labelled: bool | None
    ) -> Table | Objects:
        while True:
            head, final = self.text.head()
            deque(checked([head], self.text), maxlen=0)
            kind = _format(head, self.path, options)
            if kind == "table" and (final or "\n" in head):
                try:
                    return Table(head, self.name, fields, options, labelled)
                except StreamNBError:
                    # A slow writer may have sent no more than a title so far.
                    if final or head.count("\n") > TITLE_ROWS:
                        raise
            elif kind != "table" and (final or "}" in head):
                return Objects(head, self.name, fields, options, labelled, by_line=kind == "jsonl")

    def may_teach(self) -> bool:
        """False if it is certain that no record has both content and a label."""
        if not self.text.previews_all:
            return self.layout.has_content
        items = map(self.item, filter(None, self.layout.split(self.text.preview())))
        return any(isinstance(item, Record) and item.has_content and item.label is not None for item in items)

    def units(self) -> Iterator[Unit | None]:
        """Every record from the start, uninterpreted, and None when a pipe pauses."""
        return self.layout.split(self.text.chunks())

    def batches(self, size: int = 5000, units: Iterable[Unit | None] | None = None) -> Iterator[Batch]:
        """Batches of at most `size` records: fewer if they are long, or come slowly."""
        held: list[Unit] = []
        characters = 0
        for unit in self.units() if units is None else units:
            if held and (unit is None or len(held) >= size or characters >= _BATCH_CHARACTERS):
                yield Batch(self, held, list(map(self.item, held)), is_last=False)
                held, characters = [], 0
            if unit:
                held.append(unit)
                characters += len(unit[1])
        if held:
            yield Batch(self, held, list(map(self.item, held)), is_last=True)

    def item(self, unit: Unit) -> Item:
        try:
            raw = unit[1].encode()
        except UnicodeEncodeError:
            return InvalidRecord("invalid_record", f"The bytes are not {self.text.encoding}. See --encoding.")
        return self.layout.item(raw, unit[2])


def _clean(cells: Any) -> Any:
    return [cell.encode(errors="replace").decode() for cell in cells] if isinstance(cells, list) else cells


def _format(head: str, path: str, options: RawOptions) -> str:
    """jsonl, json or table. The text decides, since files are often misnamed."""
    given = options.get("format")
    if given == "jsonl" or not head.strip():
        return "jsonl"
    if given in ("csv", "tsv") or (not given and (options.get("columns") or options.get("delimiter"))):
        return "table"
    name = path.lower().removesuffix(".gz")
    head = _PREAMBLE.sub("", head)
    if _OBJECT_OVER_LINES.match(head):
        return "json"
    if _ARRAY.match(head) and (given or name.endswith(".json") or re.match(r"\s*\[\s*([{\]]|$)", head)):
        return "json"
    if given or name.endswith((".json", ".jsonl", ".ndjson")) or _JSON_LINE.match(head.lstrip()):
        return "jsonl"
    opening = "\n".join(head.split("\n", 5)[:5])
    return "jsonl" if not name.endswith((".csv", ".tsv")) and _JSON_LINE.search(opening) else "table"
