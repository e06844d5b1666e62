"""The file that --rejects writes, read again once its records have been mended."""

import hashlib
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord, StreamNBError
from stream_nb.core.records import Item, Record
from stream_nb.core.settings import FileOptions
from stream_nb.formats.files.elements import elements
from stream_nb.formats.files.layout import Layout
from stream_nb.formats.files.objects import FastText, Json
from stream_nb.formats.files.rows import Dialect, too_large
from stream_nb.formats.files.table import Header, Table, delimited, first_rows
from stream_nb.formats.files.text import Block, Unit, filled_lines, in_blocks, records

_KEYS = {"file", "line", "reason", "error", "input"}  # that every entry has
_AS_WRITTEN = re.compile(r'\{"file":".*?","line":\d+,"reason":"\w+","error":"')

_OwnLayout = Table | Json | FastText


class _Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    file: str
    line: int
    reason: str
    input: Any
    key: str | None = None  # an entry needs only the fields above
    partial: bool = False
    sheet: str | None = None
    format: Literal["json", "csv", "fasttext"] = "json"
    columns: tuple[str, ...] = ()
    delimiter: str = ","
    quoted: bool = True
    conventions: dict[str, str] = {}


class _Kept(NamedTuple):
    """One record of an entry, as the layout of its own file has split it."""

    entry: _Entry
    layout: _OwnLayout
    cells: Any


def entry_for(place: dict[str, Any], address: str, raw: str, longest: int) -> dict[str, Any]:
    """Its `key` is the same whenever this record is rejected, and stays when `input` is mended."""
    kept = raw[: longest + 1].encode(errors="replace").decode()
    key = _hash(f"{address}:{place['line']}") + _hash(kept)
    return {**place, "input": kept, "key": key} | ({"partial": True} if kept != raw[:longest] else {})


def is_rejects(head: str, options: FileOptions, labelled: bool | None) -> bool:
    """Not if the options ask for the entries' own fields, as in `--text-field input --label-field reason`."""
    start = head.lstrip("\ufeff[ \t\r\n")
    keys: Iterable[str] = _KEYS if _AS_WRITTEN.match(start) else ()
    with suppress(ValueError, RecursionError):
        keys = json.JSONDecoder().raw_decode(start)[0] if start.startswith("{") else ()
    asked = {options.fields.text_field[0], *([options.fields.label_field] if labelled is not False else [])}
    return _KEYS.issubset(keys) and not asked.issubset(keys)


class Rejects(Layout):
    """Each entry is read as its own file would have read it."""

    has_content = has_ids = True

    def __init__(self, name: str, options: FileOptions, labelled: bool | None, by_line: bool) -> None:
        super().__init__(name, replace(options, records_at=None), labelled)
        self.identities = [[("--rejects", Json([], name, self._options, labelled, True).identities[0])]]
        self._by_line = by_line
        self._layouts: dict[object, _OwnLayout] = {}

    def split(self, chunks: Iterable[str]) -> Iterator[Block | None]:
        longest = 8 * max(self._longest, 2**20)  # JSON may spell a character with six
        if self._by_line:
            blocks = filled_lines(chunks, longest)
        else:
            blocks = in_blocks(elements(chunks, longest, self._name))
        return in_blocks(chain.from_iterable(self._units(block) if block else [None] for block in blocks))

    def _units(self, block: Block) -> Iterator[Unit | None]:
        for line, raw, _ in records([block]):
            try:
                entry = msgspec.json.decode(raw.encode(errors="replace"), type=_Entry)
            except (msgspec.DecodeError, RecursionError) as error:
                problem = f"This is no entry of a rejects file ({error})."
                yield line, raw, InvalidRecord("invalid_json", problem)
            else:
                yield from ((line, raw, kept) for kept in self._records(entry, line))

    def _records(self, entry: _Entry, line: int) -> Iterator[_Kept]:
        """More than one if an unclosed quote mark had taken the rows below with it."""
        text = entry.input
        if not isinstance(text, str):  # an object is easier to mend than its text
            text = msgspec.json.encode(text).decode()
            entry = replace(entry, input=text, format="json", columns=())
        layout = self._layout(entry, f"{entry.file} (on line {line} of {self._name})")
        if entry.partial and entry.key and entry.key.endswith(_hash(text)):
            problem = f"input has lost a part of the record. Copy it from {entry.file}, line {entry.line}."
            yield _Kept(entry, layout, InvalidRecord("invalid_record", problem))
        elif not layout.has_rows:
            yield _Kept(entry, layout, None)
        elif len(text) > self._longest:
            yield _Kept(entry, layout, too_large(self._longest))
        else:
            for at, (_, raw, cells) in enumerate(records(layout.split([text]))):
                key = f"{entry.key}-{at}" if at and entry.key else entry.key
                yield _Kept(replace(entry, input=raw, key=key, partial=False), layout, cells)

    def _layout(self, entry: _Entry, name: str) -> _OwnLayout:
        options, labelled, text = self._options, self._labelled, entry.input
        if len(self._layouts) >= 1000:  # each JSON record could have other keys
            self._layouts.clear()
        keys = _keys(text) if entry.format == "json" else None
        if entry.key is None and entry.format == "json" and keys is None and not _is_json(entry):
            if not options.columns:
                raise StreamNBError(
                    f"{name} is a table, and the entry does not have its column names. "
                    "Give all of them with --columns, in the table's order."
                )
            if entry.file not in self._layouts:
                self._layouts[entry.file] = delimited(text + "\n", name, options, labelled)
            return self._layouts[entry.file]
        kind = entry.format, entry.columns, entry.delimiter, entry.quoted, keys, *entry.conventions.items()
        if kind not in self._layouts:
            layout: _OwnLayout
            if entry.format == "fasttext":
                layout = FastText(name, options, labelled)
            elif entry.format == "json":
                layout = Json([text.replace("\n", " ")], name, options, labelled, by_line=True)
                layout.notices.clear()  # one record says nothing of its file
            elif len(entry.delimiter) != 1 or entry.delimiter in '"\r\n':
                raise StreamNBError(f"{name} has the delimiter {entry.delimiter!r}. Give it one character.")
            else:
                dialect = Dialect(entry.delimiter, len(entry.columns), entry.quoted)
                header = Header(list(entry.columns), dialect, 0, 0)
                layout = Table(header, first_rows(text.split("\n"), header), name, options, labelled)
            layout.adopt(entry.conventions)
            self._layouts[kind] = layout
        return self._layouts[kind]

    def survey(self, blocks: Iterable[Block]) -> None:
        deque(blocks, maxlen=0)  # finds the entries that the options do not fit

    def items(self, block: Block) -> Batch:
        return Batch.of([kept if isinstance(kept, InvalidRecord) else self._item(kept) for kept in block[2]])

    def _item(self, kept: _Kept) -> Item:
        entry, layout, cells = kept
        if isinstance(cells, InvalidRecord):
            return cells
        item = layout.items(([entry.line], [entry.input], [cells]))[0]
        self.notices += [notice for notice in layout.notices if notice not in self.notices]
        needs_id = self._labelled is not False and item.id is None
        if not (needs_id and isinstance(item, Record) and item.has_content and not item.retract):
            return item
        # With an id, it counts once however often it was rejected, and however often the file is mended.
        content = item.text, item.tokens, item.counts, item.numeric, item.categorical
        return replace(item, id=f"reject-{entry.key or _hash(repr((entry.file, entry.line, content)))}")

    def original(self, raw: str, cells: Any) -> object:
        return cells.layout.original(cells.entry.input, cells.cells) if isinstance(cells, _Kept) else raw

    def context(self, cells: Any) -> dict[str, Any]:
        """A record that is rejected again keeps its entry, and is not wrapped in another."""
        if not isinstance(cells, _Kept):
            return {}
        entry: dict[str, Any] = msgspec.to_builtins(cells.entry)
        return {"key": None, "partial": None} | entry


def _keys(text: str) -> tuple[str, ...] | None:
    """None unless the text is a JSON object."""
    with suppress(msgspec.DecodeError, RecursionError):
        return tuple(msgspec.json.decode(text, type=dict[str, msgspec.Raw]))
    return None


def _is_json(entry: _Entry) -> bool:
    """For an entry that does not name its format."""
    is_named = entry.file.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
    return is_named or entry.reason == "invalid_json" or entry.input.lstrip().startswith("{")


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
