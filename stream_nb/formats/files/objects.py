"""Objects to records, and the text files that hold them: JSON, and fastText's lines."""

import re
import shlex
from abc import abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress, count, islice
from typing import Any

from msgspec.structs import replace

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord
from stream_nb.core.paths import path_getter, steps_of
from stream_nb.core.settings import FileOptions, InputFields
from stream_nb.formats.debezium import row_of
from stream_nb.formats.files.elements import BrokenJson, Walk, elements, paths_in
from stream_nb.formats.files.layout import WITHOUT_A_LABEL, Layout, Wanted, as_spelled, folded, listed
from stream_nb.formats.files.rows import too_large
from stream_nb.formats.files.spelling import Spelling
from stream_nb.formats.files.text import HEAD, PAUSE, Block, in_blocks, lines, records
from stream_nb.formats.labels import ANNOTATIONS
from stream_nb.formats.parsing import RecordParser

SAMPLE = 1000  # records from which the keys of a file are learned

_LABEL = re.compile(r"(?<!\S)__label__(\S*+)\s*+")
# With a comma or a quote mark in it, the word is more likely the start of a table's row.
_PLAIN_LABEL = re.compile(r'^\s*+__label__[^\s,;|"]++(?!\S)|\s__label__[^\s,;|"]++\s*+$')
_FIRST_LINES = 20


class Objects(Layout):
    """Records that come as objects. A subclass reads one format, and gives its records in that form."""

    def _choose_fields(self, sample: list[dict[str, Any]], is_long: bool = False) -> str:
        """Match the options with the keys of the first records, or with the columns if there are any.

        Returns what is wrong, if those records seem to have their text or label under another key.
        """
        name, options, labelled = self._name, self._options, self._labelled
        feedback = labelled is not False
        is_long |= len(sample) == SAMPLE
        columns = self.columns
        if options.fields.has_events:
            sample, columns = [row for row in map(row_of, sample) if isinstance(row, dict)], []
        keys = list(dict.fromkeys(chain(columns, *sample)))

        fields = as_spelled(_of_tasks(options.fields, sample), keys)
        # A meta field is stored under the name that was asked for, so that one selector fits every file.
        asked = options.fields.meta_field
        self._meta_keys = {own: key for own, key in zip(asked, fields.meta_field, strict=True) if own != key}
        self._parser = RecordParser(replace(fields, meta_field=asked), options.limits, feedback=feedback)
        ts = fields.ts_field if feedback else None
        wanted = Wanted(fields, labelled)
        self._spelling = Spelling(wanted.numbers, ts, options)
        cells = (pair for obj in sample for pair in self._spelling.cells(obj))
        # Decoding everything twice is slow, so only files that show odd spellings early are surveyed.
        self._is_odd = any(c.name != ts or cell not in c.readings(cell).values() for c, cell in cells)

        names = wanted.known
        present = {name for name in names if any(v is not None for v in map(path_getter(name), sample))}
        present |= {name for name in names if name in columns or steps_of(name)[0] in columns}
        self.has_content = wanted.has_content(present) or names.issuperset(keys)
        self.has_ids = wanted.has_ids(present)
        unread = present.intersection(fields.id_fields if fields.no_ids else ())
        unread |= set(fields.optional) - present
        self.identities = wanted.identities([(field, field) for field in wanted.roles if field not in unread])

        missing = []  # what seems to stand under another key
        if not (self.has_content or (feedback and self.has_ids)):
            missing.append(fields.text_field[0])
        # With an option that skips, the first label may be far down. A null shows that the key is right.
        has_labels = not present.isdisjoint({fields.label_field, *WITHOUT_A_LABEL}) or (
            fields.may_skip and (fields.label_field in keys or is_long)
        )
        if labelled and not (names.issuperset(keys) or has_labels or fields.label):
            missing.append(fields.label_field)
        absent = wanted.named.difference(present, dict(fields.only) if fields.has_events else ())
        if absent and keys:
            self.notices.append(f"{name}: none of the first records has {listed(sorted(absent))}.")
        problem = f"have no {' or '.join(map(repr, missing))}; they have {listed(keys)}"
        flags = " and ".join(wanted.flags[field] for field in missing)
        return f"The first records of {name} {problem}. Choose with {flags}." if missing else ""

    def survey(self, blocks: Iterable[Block]) -> None:
        if self._is_odd:
            objects = ((line, self.original(raw, cells)) for line, raw, cells in records(blocks))
            self.notices += self._spelling.settle(self._name, self.unit, objects, commas_likely=False)

    def adopt(self, conventions: dict[str, str]) -> None:
        self._spelling.adopt(conventions)
        self._is_odd |= bool(conventions)

    def context(self, cells: Any) -> dict[str, Any]:
        return {"conventions": self._spelling.conventions() if self._is_odd else {}}

    @abstractmethod
    def _objects(self, block: Block) -> Sequence[object]: ...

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


def _of_tasks(fields: InputFields, sample: list[dict[str, Any]]) -> InputFields:
    """Label Studio exports tasks, which keep their text under `data` and their labels under `annotations`."""
    if not (sample and all(ANNOTATIONS in one and isinstance(one.get("data"), dict) for one in sample)):
        return fields
    texts = (f"data.{name}" if name in sample[0]["data"] else name for name in fields.text_field)
    label = ANNOTATIONS if fields.label_field == "label" and "label" not in sample[0] else fields.label_field
    return replace(fields, text_field=tuple(texts), label_field=label)


class Json(Objects):
    """JSON Lines, or with `by_line` off, arrays and indented objects.

    Its `problem` is for a whole file. A record from a rejects file is read whatever it lacks.
    """

    def __init__(
        self, start: Iterable[str], name: str, options: FileOptions, labelled: bool | None, by_line: bool
    ) -> None:
        super().__init__(name, options, labelled)
        self._by_line = by_line
        self._at = ".".join(step for step in steps_of(options.records_at or "") if step not in ("", "$", "*"))
        self._parser = RecordParser(limits=options.limits)
        raws, size = list[str](), 0
        with suppress(BrokenJson):
            for _, raw, _ in islice(records(self.split(chain(start, [PAUSE]))), SAMPLE):
                raws.append(raw)
                if (size := size + len(raw)) >= HEAD and len(raws) > 1:
                    break
        self._first = raws[:2]
        sample = [obj for raw in raws if isinstance(obj := self.original(raw, None), dict)]
        self.problem = self._choose_fields(sample, is_long=size >= HEAD)
        for identity in self.identities if self._at else ():
            identity.append(("--records-at", self._at))

    def wrapping(self, head: str) -> str:
        """A refusal, if what would be read as a record looks like a page or an export that holds them."""
        fields = self._options.fields
        document, is_alone = self._first[0] if self._first else head, len(self._first) < 2
        is_huge = is_alone and len(document) >= min(self._longest + 1, HEAD)
        texts = [".".join(step for step in steps_of(field) if step != "*") for field in fields.text_field]
        if not (self.problem or is_huge or all("." in text for text in texts)):
            return ""
        paths = paths_in(document[:HEAD])
        arrays = [path.removesuffix(".*") for path in paths if path.endswith(".*") and path != ".*"]
        around = [
            path for path in arrays if all(text in paths and text.startswith(f"{path}.") for text in texts)
        ]
        if around:
            # A ticket with its comments has the same shape, but the label or the id is the ticket's own.
            path = max(around, key=len)
            has_label, has_id = (
                f"{path}.{field.removeprefix(f'{path}.')}" in paths
                for field in (fields.label_field, fields.id_fields[0])
            )
            is_labelled = fields.label_field in paths and not fields.label_field.startswith(f"{path}.")
            looks_wrapped = has_label or (is_alone and (has_id or fields.id_fields[0] not in paths))
            if is_labelled or not looks_wrapped or paths[f"{path}.*"] < 2:
                return ""
        elif arrays and (is_huge or (self.problem and texts[0] not in paths)):
            path = max(arrays, key=lambda path: (f"{path}.{texts[0]}" in paths, paths[f"{path}.*"]))
            if not (is_alone or f"{path}.{texts[0]}" in paths):
                return ""
        else:
            return ""
        inside = (key.removeprefix(f"{path}.") for key in paths if key.startswith(f"{path}."))
        keys = dict.fromkeys(key.partition(".")[0] for key in inside)
        advice = (
            f"If the records of {self._name} are the array {path!r}, give --records-at {shlex.quote(path)}, "
            f"and name their fields as they have them: {listed(key for key in keys if key != '*')}."
        )
        return advice if self.problem else f"{advice} If the document is one record, give '--records-at .'."

    def split(self, chunks: Iterable[str]) -> Iterator[Block | None]:
        if not self._by_line:
            return in_blocks(elements(chunks, self._longest, self._name, Walk(self._at)))
        return (block and self._trimmed(*block) for block in lines(chunks, self._longest))

    def _trimmed(self, first: int, texts: list[str]) -> Block:
        bare = [text.strip(" \t\xa0\x1a\0") for text in texts]
        # Lines copied out of an array end with a comma. A line that was cut short must stay too long.
        pairs, longest = zip(texts, bare, strict=True), self._longest
        raws = [text if len(text) > longest else raw.rstrip(",") for text, raw in pairs if raw]
        return list(compress(count(first), bare)), raws, [None] * len(raws)

    def survey(self, blocks: Iterable[Block]) -> None:
        super().survey(blocks)
        if not self._by_line:
            deque(blocks, maxlen=0)  # finds broken JSON

    def _objects(self, block: Block) -> Sequence[object]:
        return self._parser.decode_many([raw.encode("utf-8", "replace") for raw in block[1]])

    def original(self, raw: str, cells: Any) -> object:
        obj = self._parser.decode(raw.encode(errors="replace"))
        return raw if isinstance(obj, InvalidRecord) else obj


class FastText(Objects):
    """A record a line, with each label as a word that starts with `__label__`."""

    has_rows = True

    def __init__(self, name: str, options: FileOptions, labelled: bool | None) -> None:
        super().__init__(name, options, labelled)
        self.columns = [options.fields.text_field[0], options.fields.label_field]
        self._choose_fields([])

    def _objects(self, block: Block) -> list[object]:
        longest = self._longest
        return [too_large(longest) if len(raw) > longest else self.original(raw, None) for raw in block[1]]

    def original(self, raw: str, cells: Any) -> object:
        parts = _LABEL.split(raw)
        labels = list(dict.fromkeys(parts[1::2]))
        text, label = self.columns
        is_one = len(labels) == 1 and not self._options.fields.multi_label
        return {text: "".join(parts[::2]).strip(), label: labels[0] if is_one else labels or None}

    def context(self, cells: Any) -> dict[str, Any]:
        return {"format": "fasttext"}


def is_fasttext(head: str, options: FileOptions) -> bool:
    r"""
    >>> [is_fasttext(head, FileOptions()) for head in ("__label__a hi\n", "text\tlabel\nhi\t__label__a\n")]
    [True, False]
    """
    first, *others = [*filter(str.strip, head.lstrip().split("\n", _FIRST_LINES)[:_FIRST_LINES])] or [""]
    if _PLAIN_LABEL.search(first):
        return True
    names = set(map(folded, Wanted(options.fields, None).flags))
    is_header = names.intersection(map(folded, re.split('[\t,;|"]', first)))
    return not is_header and 2 * sum(bool(_PLAIN_LABEL.search(line)) for line in others) > len(others)
