"""What every kind of file gives to the reader, and how its columns or keys are matched with fields."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain
from typing import Any

import msgspec

from stream_nb.core.batch import Batch
from stream_nb.core.settings import FileOptions, InputFields
from stream_nb.formats.files.text import PAUSE, Block, Text, filled_lines
from stream_nb.formats.labels import CHANGES, NO_SEPARATOR

# Fields that no option renames.
WITHOUT_A_LABEL = ("retract", *CHANGES)
FEEDBACK_FIELDS = ("label_source", *WITHOUT_A_LABEL)
CONTENT_FIELDS = ("tokens", "counts", "numeric", "categorical")
NO_LABEL_FIELD = "\0"  # where targets read the labels
_DEFAULT_FIELDS = frozenset({"text", "label", NO_LABEL_FIELD, "id", "ts", *FEEDBACK_FIELDS})
_LONGEST_NAME = 1000  # a longer cell is text, on which Unicode normalisation can take quadratic time


class Layout(ABC):
    """Finds a file's records, and reads them. Making one raises `StreamNBError` if a field is missing."""

    identities: list[list[tuple[str, Any]]]  # which field or column is read as what: see `Wanted.identities`
    has_content: bool
    has_ids: bool

    unit = "line"  # what a record's number counts
    sheet: str | None = None
    partition = ""  # the folders, such as "day=3", whose values a Parquet file's rows have as columns
    has_rows = False  # its records are cells of text, so half a line looks like a whole one
    # A binary file has no text to search for ids that have lost digits, so its layout tells of them.
    has_exponents = False
    rounded_id: float | None = None

    def __init__(self, name: str, options: FileOptions, labelled: bool | None) -> None:
        self._name, self._options, self._labelled = name, options, labelled
        self._longest = options.limits.max_record_bytes
        self.columns: list[str] = []  # empty where each record has keys of its own
        self.notices: list[str] = []

    def blocks(self, text: Text, preview: bool) -> Iterator[Block | None]:
        """The records from the start, and None when a pipe pauses. A preview does not use a pipe up."""
        return self.split(chain(text.preview(), [PAUSE]) if preview else text.chunks())

    def split(self, chunks: Iterable[str]) -> Iterator[Block | None]:
        """Unless a format has rules of its own, each line with something on it is a record."""
        return filled_lines(chunks, self._longest)

    @abstractmethod
    def survey(self, blocks: Iterable[Block]) -> None:
        """Settle how numbers and dates are spelled, before any record is used."""

    @abstractmethod
    def items(self, block: Block) -> Batch: ...

    @abstractmethod
    def original(self, raw: str, cells: Any) -> object:
        """A record as an object with all its keys, or else its text."""

    @abstractmethod
    def context(self, cells: Any) -> dict[str, Any]:
        """What a rejects file must keep beside a record's text, to read it again without its file."""

    def kept(self, raw: str, cells: Any) -> str:
        """A record's text in a rejects file."""
        return msgspec.json.encode(cells).decode() if self.partition else raw

    def place(self, cells: Any) -> str:
        """The name of the file that a record is in."""
        return self._name


class Wanted:
    """What a command needs of a file. `labelled` is as for `RecordFile`."""

    def __init__(self, fields: InputFields, labelled: bool | None) -> None:
        self._fields, self._labelled = fields, labelled
        weight, only = [*filter(None, [fields.weight_field])], dict(fields.only)
        self.flags = {
            **dict.fromkeys(fields.text_field, "--text-field"),
            fields.label_field: "--label-field",
            **dict.fromkeys(fields.id_fields, "--id-field"),
            fields.ts_field: "--ts-field",
            **dict.fromkeys(fields.numeric_field, "--numeric-field"),
            **dict.fromkeys(fields.categorical_field, "--categorical-field"),
            **dict.fromkeys(weight, "--weight-field"),
        }
        self.flags |= {name: "--only" for name in only if name not in self.flags}
        self.content = {*fields.text_field, *fields.numeric_field, *fields.categorical_field}
        self.ids = () if fields.no_ids else fields.id_fields
        self.numbers = list(dict.fromkeys([*fields.numeric_field, *(() if labelled is False else weight)]))

        feedback = {fields.label_field, fields.ts_field, *weight, *FEEDBACK_FIELDS}
        unread = {*(feedback if labelled is False else ()), *(fields.id_fields if fields.no_ids else ())}
        unread -= {*self.content, *only}
        # Meta fields change no count, so naming one must not make a learned file look new.
        self.counted = [name for name in (*self.flags, *FEEDBACK_FIELDS) if name not in unread]
        self.roles = dict(self.flags)
        self.flags |= {name: "--meta-field" for name in fields.meta_field if name not in self.flags}
        self.known = {*self.flags, *CONTENT_FIELDS, *FEEDBACK_FIELDS}
        self.read = [*self.counted, *fields.meta_field]
        self.named = set(self.read).difference(_DEFAULT_FIELDS, fields.optional)  # by the user

    def lacking(self, columns: list[str], found: Set[str], has_prose: bool) -> str:
        """What is wrong with a file in which only the fields `found` have a column, or "".

        With `has_prose`, an unread column looks like the text, so the file is no list of labels by id.
        """
        fields = self._fields
        needed = self.named.union({*fields.meta_field} - {*fields.optional}, dict(fields.only))
        needed.update(self.ids if len(self.ids) > 1 else ())
        if self._labelled and found.isdisjoint(WITHOUT_A_LABEL) and fields.label is None:
            needed.add(fields.label_field)
        is_by_id = self._labelled is not False and self.has_ids(found) and not has_prose
        if not (self.has_content(found) or is_by_id):
            needed.update(fields.text_field)
        if not (missing := [name for name in self.flags if name in needed and name not in found]):
            return ""
        return (
            f"has no column named {' or '.join(map(repr, missing))}; it has {listed(columns)}. "
            f"Choose with {' and '.join(dict.fromkeys(map(self.flags.__getitem__, missing)))}"
        )

    def has_content(self, found: Set[str]) -> bool:
        return not found.isdisjoint({*self.content, *CONTENT_FIELDS})

    def has_ids(self, found: Set[str]) -> bool:
        return bool(self.ids) and found >= set(self.ids)

    def identities(self, places: Sequence[tuple[str, Any]]) -> list[list[tuple[str, Any]]]:
        """Which place is read as what. Under another identity, a file is another set of records.

        The first is the file's now. The others are those that it had while the model stored fewer fields.
        """
        fields = self._fields
        selection = {
            "--only": fields.only,
            "--envelope": fields.has_events and "debezium",
            "--label": fields.label,
            "--label-separator": fields.label_separator != NO_SEPARATOR and fields.label_separator,
        }
        chosen = [(flag, repr(value)) for flag, value in selection.items() if value]
        gained = [name for name in self._fields.optional if name in dict(places)]
        return [
            sorted((self.roles.get(name, name), at) for name, at in places if name not in gained[known:])
            + chosen
            for known in range(len(gained), -1, -1)
        ]


def folded(name: str) -> str:
    """
    >>> folded(" Label Source: "), folded("# LABEL_SOURCE"), folded("labelSource")
    ('labelsource', 'labelsource', 'labelsource')
    """
    if len(name) > _LONGEST_NAME:
        return name
    return re.sub(r"[\s_\u200b-]+", "", unicodedata.normalize("NFKC", name)).strip("#:*").casefold() or name


def matches(name: str, present: Sequence[str]) -> list[int]:
    """Where `name` is: as spelled if it can be, and otherwise without regard to case and spaces."""
    exact = [index for index, other in enumerate(present) if other.strip() == name]
    return exact or [index for index, other in enumerate(present) if folded(other) == folded(name)]


def as_spelled(fields: InputFields, keys: list[str]) -> InputFields:
    return fields.respelled(lambda name: keys[found[0]] if (found := matches(name, keys)) else name)


def listed(names: Iterable[str]) -> str:
    shown = [repr(name if len(name) <= 30 else name[:27] + "...") for name in names if name.strip()]
    return ", ".join(shown[:12]) + (f" and {len(shown) - 12} more" if len(shown) > 12 else "")


def is_prose(cell: str) -> bool:
    return len(cell.split()) > 2 or len(cell.encode(errors="replace")) > 40
