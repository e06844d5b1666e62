"""A message as its parts: a mail's headers and subject, and then the paragraphs of its text."""

from collections.abc import Callable
from contextlib import suppress

from stream_nb.core.errors import InvalidRecord
from stream_nb.text.parts import Kind
from stream_nb.text.v3 import headers, mail
from stream_nb.text.v3.parts import cut


def decoded(text: str) -> str | None:
    """As `mail.readable`, if the text is a whole mail that is within the limits."""
    if mail.is_mail(text := text.lstrip("\ufeff \t\r\n")):
        with suppress(InvalidRecord):
            return mail.readable(mail.parsed(text.encode(errors="replace")), is_text=True)
    return None


def parts_of(
    text: str, visible: Callable[[str], str] | None, prepared: Callable[[str], str]
) -> list[tuple[Kind, str]]:
    r"""`visible` reads text that is HTML. The headers come as their tokens, and the rest as `prepared` text.

    >>> [(kind.name, part) for kind, part in parts_of("Subject: Hi\nFrom: Bo\n\nIt broke.", None, str)]
    [('HEADERS', 'from:bo mime-part:text/plain'), ('SUBJECT', 'Hi'), ('TEXT', 'It broke.')]
    """
    if (readable := decoded(text)) is None:
        return cut(prepared(visible(text) if visible else text))
    head, _, body = f"\n{readable}".partition("\n\n")
    named = [line.partition(": ")[::2] for line in head.split("\n")]
    subject = " ".join(value for name, value in named if name.lower() == "subject")
    return [
        (Kind.HEADERS, " ".join(headers.words(named))),
        (Kind.SUBJECT, prepared(subject)),
        *cut(prepared(body)),
    ]
