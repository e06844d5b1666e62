"""What a file is read with, and what each kind of file has to provide."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import msgspec

from stream_nb.records import Item
from stream_nb.settings import InputFields, Limits

# One record, not yet interpreted: its first line, its text in the file, and its cells if it is a row.
Unit = tuple[int, str, Any]


class FileOptions(msgspec.Struct, frozen=True, kw_only=True):
    """How files are read. What is None is worked out from each file."""

    fields: InputFields = InputFields()
    limits: Limits = Limits()
    format: str | None = None
    encoding: str = "utf-8"
    columns: tuple[str, ...] = ()  # names for a table that has no header
    delimiter: str | None = None
    decimal: str | None = None
    date_order: str | None = None


class Layout(Protocol):
    """How one kind of file holds its records."""

    columns: list[str]  # empty unless it is a table
    notices: list[str]
    has_content: bool
    has_ids: bool
    identity: Sequence[object]  # which field is read as what; its repr is part of every stored position

    def split(self, chunks: Iterable[str]) -> Iterator[Unit | None]:
        """The records in the text, and None whenever a pipe pauses."""

    def survey(self, units: Iterable[Unit]) -> None:
        """Look through the file before any of it is used, and refuse it if it has several readings."""

    def item(self, raw: bytes, cells: Any) -> Item: ...

    def original(self, raw: str, cells: Any) -> object:
        """The JSON value, or a row's cells by column. Where neither can be made out, the text."""
