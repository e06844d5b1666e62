"""What every kind of file gives to the reader."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from stream_nb.core.batch import Batch
from stream_nb.formats.files.text import PAUSE, Block, Text


class Layout(ABC):
    """Finds a file's records, and reads them. Making one raises `StreamNBError` if a field is missing."""

    columns: list[str]  # empty where each record has keys of its own
    notices: list[str]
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

    @abstractmethod
    def blocks(self, text: Text, preview: bool) -> Iterator[Block | None]:
        """The records from the start, and None when a pipe pauses. A preview does not use a pipe up."""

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


class TextLayout(Layout):
    def blocks(self, text: Text, preview: bool) -> Iterator[Block | None]:
        return self.split(chain(text.preview(), [PAUSE]) if preview else text.chunks())

    @abstractmethod
    def split(self, chunks: Iterable[str]) -> Iterator[Block | None]: ...
