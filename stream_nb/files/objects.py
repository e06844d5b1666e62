"""JSON Lines and JSON arrays: objects to records."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from stream_nb.errors import InvalidRecord, StreamNBError
from stream_nb.files.dates import is_standard_date
from stream_nb.files.elements import Unfinished, elements
from stream_nb.files.layout import FileOptions, Unit
from stream_nb.files.names import FEEDBACK_FIELDS, flags_of, listed, matches
from stream_nb.files.spelling import Spelling
from stream_nb.files.text import lines
from stream_nb.parsing import RecordParser, path_getter
from stream_nb.records import Item
from stream_nb.settings import InputFields

_CONTENT_FIELDS = ("tokens", "counts", "numeric", "categorical")
_SAMPLE = 1000  # records from which the keys of a file are learned


class Objects:
    def __init__(
        self, head: str, name: str, options: FileOptions, labelled: bool | None, by_line: bool
    ) -> None:
        self.columns: list[str] = []
        self.notices: list[str] = []
        self._name, self._by_line, self._longest = name, by_line, options.limits.max_record_bytes
        self._parser = RecordParser(limits=options.limits)
        sample: list[dict[str, Any]] = []
        with suppress(Unfinished):
            sample.extend(obj for _, obj in islice(self._objects(filter(None, self.split([head]))), _SAMPLE))
        keys = list(dict.fromkeys(key for obj in sample for key in obj))

        self._fields = fields = _as_spelled(options.fields, keys)
        self._parser = RecordParser(fields, options.limits, feedback=labelled is not False)
        self._spelling = Spelling(
            fields.numeric_field, None if labelled is False else fields.ts_field, options
        )
        self._getters = {column.name: path_getter(column.name) for column in self._spelling.columns}

        names = (*flags_of(fields), *_CONTENT_FIELDS, *FEEDBACK_FIELDS)
        present = {name for name in names if any(v is not None for v in map(path_getter(name), sample))}
        content = {*fields.text_field, *fields.numeric_field, *fields.categorical_field, *_CONTENT_FIELDS}
        self.has_content = not present.isdisjoint(content) or set(keys) <= set(names)
        self.has_ids = fields.id_field in present and not fields.no_ids
        ignored = present & {fields.id_field} if fields.no_ids else ()
        self.identity: Sequence[object] = sorted(
            (f, n) for n, f in flags_of(fields).items() if n not in ignored
        )
        self._require(present, keys, labelled, has_others=not set(keys) <= set(names))
        self._needs_survey = any(map(self._is_respelled, sample))

    def _require(self, present: set[str], keys: list[str], labelled: bool | None, has_others: bool) -> None:
        """Refuse a file whose text or label seems to stand under another key."""
        fields, missing = self._fields, {}
        if not self.has_content and (labelled is False or not self.has_ids):
            missing["--text-field"] = fields.text_field[0]
        if labelled and has_others and present.isdisjoint({fields.label_field, "retract"}):
            missing["--label-field"] = fields.label_field
        if missing:
            raise StreamNBError(
                f"The first records of {self._name} have no {' or '.join(map(repr, missing.values()))}; "
                f"they have {listed(keys)}. Choose with {' and '.join(missing)}."
            )
        unusual = flags_of(fields).keys() - flags_of(InputFields()).keys() - present
        unusual -= {fields.label_field, fields.ts_field} if labelled is False else set()
        if unusual and keys:
            self.notices.append(f"{self._name}: none of the first records has {listed(sorted(unusual))}.")

    def _is_respelled(self, obj: dict[str, Any]) -> bool:
        strings = {name: value for name, value in self._values(obj).items() if isinstance(value, str)}
        return any(name != self._fields.ts_field or not is_standard_date(v) for name, v in strings.items())

    def split(self, chunks: Iterable[str]) -> Iterator[Unit | None]:
        return self._lines(chunks) if self._by_line else elements(chunks, self._longest, self._name)

    def _lines(self, chunks: Iterable[str]) -> Iterator[Unit | None]:
        for line in lines(chunks, self._longest):
            if line is None:
                yield None
            elif raw := line[1].strip(" \t\xa0\x1a\0"):
                # Lines copied out of an array end with a comma. A line that was cut short must stay too long.
                yield line[0], line[1] if len(line[1]) > self._longest else raw.rstrip(","), None

    def _objects(self, units: Iterable[Unit]) -> Iterator[tuple[int, dict[str, Any]]]:
        return ((line, obj) for line, raw, _ in units if isinstance(obj := self.original(raw, None), dict))

    def survey(self, units: Iterable[Unit]) -> None:
        # Decoding everything twice is slow, so only files that show odd spellings early are surveyed.
        if self._needs_survey:
            values = ((line, self._values(obj)) for line, obj in self._objects(units))
            self.notices += self._spelling.settle(self._name, values, commas_likely=False)
        elif not self._by_line:
            deque(units, maxlen=0)  # finds a bracket that is never closed

    def _values(self, obj: dict[str, Any]) -> dict[str, Any]:
        return {name: get(obj) for name, get in self._getters.items()}

    def item(self, raw: bytes, cells: None) -> Item:
        item = self._parser.parse(obj := self._parser.decode(raw))
        if not (self._needs_survey or isinstance(item, InvalidRecord)) or not isinstance(obj, dict):
            return item
        values = self._spelling.respelled(self._values(obj))
        return values if isinstance(values, InvalidRecord) else self._parser.parse(obj | values)

    def original(self, raw: str, cells: None) -> object:
        obj = self._parser.decode(raw.encode(errors="replace"))
        return raw if isinstance(obj, InvalidRecord) else obj


def _as_spelled(fields: InputFields, keys: list[str]) -> InputFields:
    def spelled(name: str) -> str:
        return keys[found[0]] if (found := matches(name, keys)) else name

    names = [(k, v) for k, v in msgspec.structs.asdict(fields).items() if k != "no_ids"]
    return msgspec.structs.replace(
        fields, **{k: spelled(v) if isinstance(v, str) else tuple(map(spelled, v)) for k, v in names}
    )
