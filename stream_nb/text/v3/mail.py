"""A mail as the text that a person would read: the headers that count, a blank line, and the decoded body.

That text is itself a mail, and reads as itself. So it can travel and be kept like any other text.
"""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.parser import BytesParser
from email.policy import Compat32
from itertools import count
from typing import Any

from stream_nb.core.errors import InvalidRecord
from stream_nb.text.v3 import headers
from stream_nb.text.v3.html import visible_text

MOST_PARTS, DEEPEST, MOST_LINES = 1000, 20, 1_000_000
_MOST_HEADERS = 200  # that are read
_LONGEST_HEADER = 2000  # characters; the standard library takes time in the square of this
_LONGEST_BODY = 2**22  # bytes of text and HTML that are read, in all

_HEADER = r"[A-Za-z][A-Za-z0-9_.-]{0,76}+:"
_HEADERS = re.compile(rf"(?:From [^\n]*+\n)?((?:{_HEADER}[^\n]*+(?:\n|\Z)(?:[ \t]++\S[^\n]*+\n)*+)++)")
_NAME = re.compile(rf"^{_HEADER}", re.MULTILINE)
_END_OF_HEADERS = re.compile(r"[ \t]*+(?:\r?\n|\Z)")
# Only programs write these, while a form may well have "From:", "Subject:" and "Message:".
_OF_PROGRAMS = re.compile(r"received|message-id|return-path|mime-\w+|content-t[\w-]+|x-[\w-]+")
_ENCODED_WORDS = re.compile(r"(?:=\?[!->@-~]{1,40}+\?[bBqQ]\?[ ->@-~]*+\?=(?: (?==\?))?)++")
# Mail programs name these, and mean their supersets.
_SUPERSETS = {
    "ascii": "utf-8",
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "cp950",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}
_NO_CHARSETS = "punycode", "idna", "unicode-escape", "raw-unicode-escape", "undefined"


class _Policy(Compat32):
    """The newer policies raise on many a broken header, and take ten times as long."""

    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        name, value = super().header_source_parse(sourcelines[:_LONGEST_HEADER])
        return name, value[:_LONGEST_HEADER]

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value


class _Part(Message):
    depth = 0
    # No number of other headers can crowd these out.
    _lacking = frozenset({"subject", "message-id", "content-type", "content-transfer-encoding"})

    def attach(self, payload: Any) -> None:
        payload.depth = self.depth + 1
        if payload.depth > DEEPEST:
            raise InvalidRecord("max_nesting", f"The mail has over {DEEPEST} levels of parts.")
        super().attach(payload)

    def get_param(
        self, param: str, failobj: Any = None, header: str = "content-type", unquote: bool = True
    ) -> Any:
        """Always text. The library raises on some parameters that are split up or name their own charset."""
        with suppress(TypeError, ValueError):
            value = super().get_param(param, failobj, header, unquote)
            if not isinstance(value, tuple):
                return value
            return _decoded(value[2].encode("latin-1", "replace"), value[0] or None)
        return failobj

    def set_raw(self, name: str, value: str) -> None:
        if len(self) < _MOST_HEADERS or name.lower() in self._lacking:
            self._lacking -= {name.lower()}
            super().set_raw(name, value)


def is_mail(text: str) -> bool:
    r"""
    >>> is_mail("Subject: Help\n\nIt broke."), is_mail("Subject: Help\nMessage: It broke.\n\nBo")
    (True, False)
    """
    if not (found := _HEADERS.match(text)):
        return False
    names = {name[:-1].lower() for name in _NAME.findall(found[1])}
    of_programs = sum(bool(_OF_PROGRAMS.fullmatch(name)) for name in names)
    if not _END_OF_HEADERS.match(text, found.end()):
        return of_programs > 1
    is_named = bool(names & {"subject", "from", "mime-version", "mime-part", "content-transfer-encoding"})
    has_body = found.end() < len(text) or "?=" in found[1]
    return is_named and (of_programs > 0 or ("subject" in names and has_body and names <= headers.COUNTED))


def parsed(raw: bytes) -> Message:
    """Raises `InvalidRecord` past the limits, and for nothing else."""
    if max(raw.count(b"\n"), raw.count(b"\r")) > MOST_LINES:
        raise InvalidRecord("invalid_record", f"The mail has over {MOST_LINES:,} lines.")
    made = count()

    def part(policy: Any = None) -> Message:
        if next(made) > MOST_PARTS + 1:  # the parser makes one to try this function
            raise InvalidRecord("invalid_record", f"The mail has over {MOST_PARTS:,} parts.")
        return _Part(policy)

    message = BytesParser(part, policy=_Policy()).parsebytes(raw.removeprefix(codecs.BOM_UTF8).lstrip())
    # SpamAssassin may send its own report, with the mail attached.
    for inner in _within(message):
        if "x-spam-type=original" in inner.get("content-type", ""):
            message = next(iter(_within(inner)), message)
    return message


def _within(part: Message) -> list[Message]:
    payload: Any = part.get_payload() if part.is_multipart() else []
    return list(payload)


def header(message: Message, name: str) -> str:
    """Decoded, in one line."""
    return _decoded_header(message.get(name, ""), None)


def readable(message: Message, is_text: bool = False) -> str:
    """With `is_text`, the mail came as text, so whatever is not encoded in it is UTF-8."""
    body = _Body(is_text)
    text = "\n\n".join(filter(None, body.texts(message)))
    lines = []
    for name, value in message.items():
        if name.lower() in headers.COUNTED:
            value = _decoded_header(value, body.charset)
            lines.append((name, headers.without_verdicts(value) if name.lower() == "subject" else value))
    if not len(message):
        return text
    lines += body.contents if not message.get(headers.PART) else ()
    return "".join(f"{name}: {value}\n" for name, value in dict.fromkeys(lines)) + "\n" + text


class _Body:
    def __init__(self, is_text: bool) -> None:
        self.contents: list[tuple[str, str]] = []  # as headers: the kind of each part, and each file's name
        self.charset: str | None = None  # the first one named, which raw bytes in a header are likely in
        self._is_text, self._room = is_text, _LONGEST_BODY

    def texts(self, part: Message) -> Iterator[str]:
        kind, encoding = part.get_content_type(), header(part, "content-transfer-encoding").lower()
        charset = part.get_content_charset()
        self.contents.append((headers.PART, _decoded_header(f"{kind} {charset or ''} {encoding}", None)))
        if name := part.get_filename():
            self.contents.append((headers.ATTACHMENT, _decoded_header(name, charset)))
        if part.is_multipart():
            yield from self._of_several(part)
        # A multipart whose boundary never comes is read as text.
        elif kind in ("text/plain", "text/html") or kind.startswith("multipart/"):
            is_attached = part.get_content_disposition() == "attachment" and getattr(part, "depth", 0) > 0
            yield "" if is_attached else self._text(part, charset, encoding)

    def _of_several(self, part: Any) -> Iterator[str]:
        texts = ["\n\n".join(filter(None, self.texts(inner))) for inner in _within(part)]
        if part.get_content_type() == "multipart/alternative":
            # A reader sees the last. Of the others, only lines that say something else are kept.
            *others, shown = [text for text in texts if text.strip()] or [""]
            said = set(re.findall(r"\w+", shown.lower()))
            lines = "\n".join(others).split("\n")
            texts = [shown, "\n".join(line for line in lines if _is_new(line, said))]
        elif part.get_content_maintype() == "message" and part.depth:
            subjects = (header(inner, "subject") for inner in _within(part))
            texts = [re.sub("(?m)^", "> ", "\n".join(both)) for both in zip(subjects, texts, strict=True)]
        yield from texts

    def _text(self, part: Message, charset: str | None, encoding: str) -> str:
        if self._is_text and encoding not in ("base64", "quoted-printable"):
            charset = None
        if encoding:
            part.replace_header("content-transfer-encoding", encoding)  # the library minds a trailing space
        raw: Any = part.get_payload(decode=True) or b""
        raw, self._room = raw[: self._room], max(0, self._room - len(raw))
        self.charset, text = self.charset or charset, _decoded(raw, charset)
        is_html = part.get_content_type() == "text/html"
        return (visible_text(text) if is_html else text.replace("\r\n", "\n")).strip()


def _is_new(line: str, said: set[str]) -> bool:
    words = re.findall(r"\w+", re.sub(r"https?://\S+", "", line.lower()))
    return sum(word not in said for word in words) * 2 > len(words)


def _decoded(raw: bytes, charset: str | None) -> str:
    """Without a charset that Python knows, it is UTF-8, or else the commonest older one."""
    with suppress(LookupError, ValueError):
        if (name := codecs.lookup(charset or "utf-8").name) not in _NO_CHARSETS:
            name = _SUPERSETS.get(name, name)
            return (
                raw.decode(name, "strict" if name == "utf-8" else "replace").encode(errors="replace").decode()
            )
    try:
        return raw.decode()
    except UnicodeError:
        return raw.decode("utf-8" if charset in ("utf-8", "utf8") else "cp1252", "replace")


def _decoded_header(value: str, charset: str | None) -> str:
    raw = " ".join(value.split()).encode("utf-8", "surrogateescape")
    try:
        text = raw.decode()
    except UnicodeError:
        text = _decoded(raw, charset)
    return " ".join(_ENCODED_WORDS.sub(_words, text).split())


def _words(encoded: re.Match[str]) -> str:
    with suppress(HeaderParseError):
        words = decode_header(encoded[0])
        return "".join(_decoded(raw, charset) if isinstance(raw, bytes) else raw for raw, charset in words)
    return encoded[0]
