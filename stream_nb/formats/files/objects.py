"""JSON Lines and JSON arrays: objects to records."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress, count, islice
from typing import Any

from msgspec.structs import replace

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord, StreamNBError
from stream_nb.core.paths import path_getter, steps_of
from stream_nb.formats.debezium import row_of
from stream_nb.formats.files.elements import BrokenJson, elements
from stream_nb.formats.files.layout import FileOptions, TextLayout
from stream_nb.formats.files.names import (
    CONTENT_FIELDS,
    DEFAULT_FIELDS,
    FEEDBACK_FIELDS,
    as_spelled,
    content_of,
    flags_of,
    identities_of,
    listed,
    names_read,
    numbers_read,
    without_meta,
)
from stream_nb.formats.files.spelling import Spelling
from stream_nb.formats.files.text import HEAD, PAUSE, Block, in_blocks, lines, records
from stream_nb.formats.parsing import RecordParser

SAMPLE = 1000  # records from which the keys of a file are learned


class Objects(TextLayout):
    """Reads JSON. A subclass reads another format, by giving its records as objects."""

    _by_line = True

    def __init__(
        self,
        head: str,
        name: str,
        options: FileOptions,
        labelled: bool | None,
        by_line: bool,
        check: bool = True,
    ) -> None:
        """With `check`, a file whose first records lack the text or the label is refused."""
        self.columns = []
        self._name, self._by_line, self._longest = name, by_line, options.limits.max_record_bytes
        self._parser = RecordParser(limits=options.limits)
        sample: list[dict[str, Any]] = []
        with suppress(BrokenJson):
            decoded = (self.original(raw, None) for _, raw, _ in records(self.split([head, PAUSE])))
            sample.extend(islice((obj for obj in decoded if isinstance(obj, dict)), SAMPLE))
        self._choose_fields(sample, name, options, labelled, check, is_long=len(head) >= HEAD)

    def _choose_fields(
        self,
        sample: list[dict[str, Any]],
        name: str,
        options: FileOptions,
        labelled: bool | None,
        check: bool = True,
        is_long: bool = False,
    ) -> None:
        """Match the options with the keys of the first records, or with the columns if there are any."""
        self._name, self._longest = name, options.limits.max_record_bytes
        is_long |= len(sample) == SAMPLE
        columns = self.columns
        if options.fields.envelope:
            sample, columns = [row for row in map(row_of, sample) if isinstance(row, dict)], []
        keys = list(dict.fromkeys(chain(columns, *sample)))

        fields = as_spelled(options.fields, keys)
        # A meta field is stored under the name that was asked for, so that one selector fits every file.
        asked = options.fields.meta_field
        self._meta_keys = {
            name: key for name, key in zip(asked, fields.meta_field, strict=True) if name != key
        }
        self._parser = RecordParser(
            replace(fields, meta_field=asked), options.limits, feedback=labelled is not False
        )
        ts = None if labelled is False else fields.ts_field
        self._spelling = Spelling(numbers_read(fields, labelled), ts, options)
        cells = (pair for obj in sample for pair in self._spelling.cells(obj))
        # Decoding everything twice is slow, so only files that show odd spellings early are surveyed.
        self._is_odd = any(c.name != ts or cell not in c.readings(cell).values() for c, cell in cells)

        flags = flags_of(fields)
        names = {*flags, *CONTENT_FIELDS, *FEEDBACK_FIELDS}
        present = {name for name in names if any(v is not None for v in map(path_getter(name), sample))}
        present |= {name for name in names if name in columns or steps_of(name)[0] in columns}
        self.has_content = bool(present & {*content_of(fields), *CONTENT_FIELDS}) or names.issuperset(keys)
        self.has_ids = present.issuperset(fields.id_fields) and not fields.no_ids
        unread = (
            present.intersection(fields.id_fields if fields.no_ids else ()) | {*fields.optional} - present
        )
        roles = flags_of(without_meta(fields))  # naming a meta field must not make a learned file look new
        self.identities = identities_of(
            [(n, flag, n) for n, flag in roles.items() if n not in unread], fields
        )

        missing = []  # what seems to stand under another key
        if not self.has_content and (labelled is False or not self.has_ids):
            missing.append(fields.text_field[0])
        # With an option that skips, the first label may be far down. A null shows that the key is right.
        has_labels = not present.isdisjoint({fields.label_field, "retract"}) or (
            fields.may_skip and (fields.label_field in keys or is_long)
        )
        if labelled and not names.issuperset(keys) and not has_labels:
            missing.append(fields.label_field)
        if missing and check:
            raise StreamNBError(
                f"The first records of {name} have no {' or '.join(map(repr, missing))}; "
                f"they have {listed(keys)}. Choose with {' and '.join(map(flags.__getitem__, missing))}."
            )
        unseen = set(names_read(fields, labelled)) - DEFAULT_FIELDS - present - unread
        absent = listed(sorted(unseen - (dict(fields.only).keys() if fields.envelope else set())))
        self.notices = (
            [f"{name}: none of the first records has {absent}."] if absent and keys and check else []
        )

    def split(self, chunks: Iterable[str]) -> Iterator[Block | None]:
        if not self._by_line:
            return in_blocks(elements(chunks, self._longest, self._name))
        return (block and self._trimmed(*block) for block in lines(chunks, self._longest))

    def _trimmed(self, first: int, texts: list[str]) -> Block:
        bare = [text.strip(" \t\xa0\x1a\0") for text in texts]
        # Lines copied out of an array end with a comma. A line that was cut short must stay too long.
        pairs, longest = zip(texts, bare, strict=True), self._longest
        raws = [text if len(text) > longest else raw.rstrip(",") for text, raw in pairs if raw]
        return list(compress(count(first), bare)), raws, [None] * len(raws)

    def survey(self, blocks: Iterable[Block]) -> None:
        if self._is_odd:
            objects = ((line, self.original(raw, cells)) for line, raw, cells in records(blocks))
            self.notices += self._spelling.settle(self._name, objects, commas_likely=False, unit=self.unit)
        elif not self._by_line:
            deque(blocks, maxlen=0)  # finds broken JSON

    def adopt(self, conventions: dict[str, str]) -> None:
        self._spelling.adopt(conventions)
        self._is_odd |= bool(conventions)

    def context(self, cells: Any) -> dict[str, Any]:
        return {"conventions": self._spelling.conventions() if self._is_odd else {}}

    def _objects(self, block: Block) -> Sequence[object]:
        return self._parser.decode_many([raw.encode("utf-8", "replace") for raw in block[1]])

    def items(self, block: Block) -> Batch:
        objects = self._objects(block)
        for name, key in self._meta_keys.items():
            objects = [{name: o[key], **o} if isinstance(o, dict) and key in o else o for o in objects]
        if self._is_odd:
            return self._parser.parse_many(list(map(self._spelling.respelled, objects)))
        batch = self._parser.parse_many(objects)
        for at, _ in batch.rejects():
            batch[at] = self._parser.parse(self._spelling.respelled(objects[at]))
        return batch

    def original(self, raw: str, cells: Any) -> object:
        obj = self._parser.decode(raw.encode(errors="replace"))
        return raw if isinstance(obj, InvalidRecord) else obj
