"""Files that hold nothing but messages: a mail, an mbox, a folder of such files, or a message a line."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec.structs import replace

from stream_nb.core.batch import Batch
from stream_nb.core.bounds import MAIL_BYTES
from stream_nb.core.errors import InvalidRecord, Skipped, StreamNBError
from stream_nb.core.settings import FileOptions
from stream_nb.formats.files.folders import is_trashed, label_of, messages_in
from stream_nb.formats.files.layout import Layout, Wanted
from stream_nb.formats.files.rows import too_large
from stream_nb.formats.files.text import Block, Text
from stream_nb.formats.mail import content_hash, mail_object
from stream_nb.formats.parsing import RecordParser
from stream_nb.text.v3.mail import is_mail

# Such as "From bo@example.org Tue Mar  3 10:12:00 2026". Some programs do not escape a "From" in the body.
_SEPARATOR = re.compile(rb"From [^\r\n]{0,300}\d:\d\d[^\r\n]{0,40}\r?\n|From \S* ?\r?\n")
_ESCAPED = re.compile(rb"^>(?=>*From )", re.MULTILINE)
_ENDINGS = ".eml", ".mbox", ".mbx"
_HEAD = 2**16  # bytes that hold a mail's headers
_BLOCK_BYTES = 2**20


def holds_mail(opening: bytes, path: str) -> bool:
    """By how it begins. A broken one may only have its name to show for it."""
    opening = opening.removeprefix(b"\xef\xbb\xbf").lstrip()
    if _SEPARATOR.match(opening) or is_mail(opening[:_HEAD].decode("latin-1")):
        return True
    return path.lower().removesuffix(".gz").endswith(_ENDINGS)


class _Unlabelled(Layout):
    """The records have no fields of their own, so only an option can label them."""

    has_content, has_ids = True, False

    def __init__(self, name: str, options: FileOptions, labelled: bool | None) -> None:
        super().__init__(name, options, labelled)
        fields = options.fields
        if labelled and fields.label is None and not options.label_from_folder:
            raise StreamNBError(f"{name} has messages, but no labels. Give --label or --label-from-folder.")
        self.columns = [fields.text_field[0]]
        self.identities = Wanted(fields, labelled).identities(
            [(type(self).__name__, options.label_from_folder)]
        )

    def survey(self, blocks: Iterable[Block]) -> None:
        """No number or date is open to several readings."""

    def context(self, cells: Any) -> dict[str, Any]:
        return {}


class Lines(_Unlabelled):
    has_rows = True

    def items(self, block: Block) -> Batch:
        parser = RecordParser(
            self._options.fields, self._options.limits, feedback=self._labelled is not False
        )
        longest = self._longest
        return parser.parse_many(
            [too_large(longest) if len(raw) > longest else self.original(raw, None) for raw in block[1]]
        )

    def original(self, raw: str, cells: Any) -> object:
        fields = self._options.fields
        label = {} if fields.label is None else {fields.label_field: fields.label}
        return {fields.text_field[0]: raw.strip(), **label}

    def kept(self, raw: str, cells: Any) -> str:
        return msgspec.json.encode(self.original(raw.encode(errors="replace").decode(), cells)).decode()


@dataclass(slots=True)
class _Found:
    """`content` is its bytes, until it is read. A mail may be large, and what is read of it is not."""

    path: Path
    content: bytes | dict[str, Any] | InvalidRecord
    label: str | None
    is_mail: bool = True


class Messages(_Unlabelled):
    """A record's raw text is only a digest, so that finding a position takes no decoding."""

    unit = "message"

    def blocks(self, text: Text, preview: bool) -> Iterator[Block | None]:
        numbers, raws, cells, size = list[int](), list[str](), list[_Found](), 0
        for number, found in enumerate(self._in_folder(text) if text.is_folder else self._in_file(text), 1):
            raw = found.content if isinstance(found.content, bytes) else bytes(found.path)
            numbers.append(number)
            raws.append(f"{found.label} {hashlib.sha256(raw).hexdigest()}")
            cells.append(found)
            if preview or (size := size + len(raw)) >= _BLOCK_BYTES:
                yield numbers, raws, cells
                numbers, raws, cells, size = [], [], [], 0
        yield numbers, raws, cells

    def _in_file(self, text: Text) -> Iterator[_Found]:
        with text.binary() as stream:
            size = max(stream.seek(0, 2), 1)
            stream.seek(0)
            for found in self._mails(Path(text.path), stream):
                text.reach(stream.tell() / size)
                yield found

    def _in_folder(self, text: Text) -> Iterator[_Found]:
        paths, done = messages_in(Path(text.path)), 0
        for path in paths:
            text.reach((done := done + 1) / len(paths))
            try:
                yield from self._in_one_of_many(path)
            except FileNotFoundError:
                continue  # a mail program has moved it meanwhile
            except (OSError, StreamNBError) as error:
                problem = f"Cannot read the file: {getattr(error, 'strerror', error)}."
                yield _Found(path, InvalidRecord("invalid_record", problem), None)

    def _in_one_of_many(self, path: Path) -> Iterator[_Found]:
        if is_trashed(path):
            yield _Found(path, Skipped("The mail has been deleted from its mailbox.", option=None), None)
        elif path.stat().st_size:
            text = Text(str(path), self._options.encoding, lambda more: None)
            is_mail = self._options.format == "mail" or holds_mail(text.opening, path.name)
            with text.binary() as stream:
                if is_mail:
                    yield from self._mails(path, stream)
                else:
                    yield _Found(path, stream.read(4 * self._longest + 4), self._label(path), is_mail=False)

    def _mails(self, path: Path, stream: IO[bytes]) -> Iterator[_Found]:
        first = stream.readline(_HEAD)
        while first and not first.strip(b"\xef\xbb\xbf \t\r\n"):
            first = stream.readline(_HEAD)
        if not _SEPARATOR.fullmatch(opening := first.removeprefix(b"\xef\xbb\xbf")):
            if _SEPARATOR.match(opening.replace(b"\r", b"\n")):
                raise StreamNBError(f"The lines of {path.name} end in CR alone. Convert them to LF or CRLF.")
            yield from [_Found(path, first + stream.read(MAIL_BYTES), self._label(path))] if first else ()
            return
        mails = _in_mbox(stream)
        some = list(islice(mails, 2))
        label = self._label(path, is_mailbox=len(some) > 1 or path.name.isalpha())
        yield from (_Found(path, raw, label) for raw in chain(some, mails))

    def _label(self, path: Path, is_mailbox: bool = False) -> str | None:
        return label_of(path, is_mailbox) if self._options.label_from_folder else self._options.fields.label

    def items(self, block: Block) -> Batch:
        fields = replace(self._options.fields, label=None, envelope=None)
        parser = RecordParser(fields, self._options.limits, feedback=self._labelled is not False)
        return parser.parse_many(list(map(self._read, block[2])))

    def _read(self, found: _Found) -> dict[str, Any] | InvalidRecord:
        if isinstance(raw := found.content, bytes):
            fields = self._options.fields
            obj = mail_object(raw, fields, is_stored=True) if found.is_mail else self._text(found.path, raw)
            if isinstance(obj, dict) and found.label is not None:
                obj[fields.label_field] = found.label
            found.content = obj
            return obj
        return raw

    def _text(self, path: Path, raw: bytes) -> dict[str, Any] | InvalidRecord:
        """Its id stays when it is moved to another folder, so that moving it corrects its label."""
        fields, encoding = self._options.fields, self._options.encoding
        if len(raw) > 4 * self._longest:
            return too_large(self._longest)
        try:
            text = (
                raw.decode(encoding).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").strip()
            )
        except UnicodeError:
            text = "\0"
        if "\0" in text:
            return InvalidRecord("invalid_record", f"The file is no text in {encoding}.", option="encoding")
        name = path.name.encode(errors="replace").decode()
        return {fields.text_field[0]: text, fields.id_fields[0]: f"{name}#{content_hash(text)[:8]}"}

    def original(self, raw: str, cells: Any) -> object:
        read = self._read(cells)
        return read if isinstance(read, dict) else self.place(cells)

    def kept(self, raw: str, cells: Any) -> str:
        return msgspec.json.encode(self.original(raw, cells)).decode()

    def place(self, cells: Any) -> str:
        return str(cells.path).encode(errors="replace").decode() if str(cells.path) != "-" else self._name


def _in_mbox(stream: IO[bytes]) -> Iterator[bytes]:
    """After the first separator. A mail past the size limit is cut short just beyond it."""
    mail, is_after_a_line = bytearray(), True
    while line := stream.readline(_HEAD):
        if is_after_a_line and line.startswith(b"From ") and _SEPARATOR.fullmatch(line):
            yield _unescaped(mail)
            mail = bytearray()
        elif len(mail) <= MAIL_BYTES:
            mail += line
        is_after_a_line = line.endswith(b"\n")
    yield _unescaped(mail)


def _unescaped(mail: bytearray) -> bytes:
    return _ESCAPED.sub(b"", mail) if b">From " in mail and len(mail) <= MAIL_BYTES else bytes(mail)
