"""A whole mail as the object of a record: its readable text, and its Message-ID as the id."""

import hashlib
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from email.message import Message
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from stream_nb.core.bounds import MAIL_BYTES
from stream_nb.core.errors import InvalidRecord, Skipped
from stream_nb.core.settings import KAFKA_KEY, InputFields
from stream_nb.text.v3 import mail

_ID = re.compile(r"<[^<>]{1,250}>|[^<>\s]{1,250}@[^<>\s]+$")
_EARLIEST = 315_532_800  # 1980; an earlier date comes from a clock that was never set
_EXPUNGED = 0x8  # in Thunderbird's status of a mail


def mail_object(
    given: bytes | Message, fields: InputFields, is_stored: bool = False
) -> dict[str, Any] | InvalidRecord:
    r"""One that `is_stored` in a mailbox is dated by its delivery, so that later feedback outranks it.

    >>> mail_object(b"Subject: =?utf-8?q?Caf=C3=A9?=\nMessage-ID: <1@a>\nX-Spam: no\n\nHi", InputFields())
    {'text': 'Subject: Café\nMessage-ID: <1@a>\nMIME-Part: text/plain\n\nHi', 'id': '<1@a>'}
    """
    raw, is_text = (given, False) if isinstance(given, bytes) else _bytes_of(given)
    if len(raw) > MAIL_BYTES:
        return InvalidRecord("max_record_bytes", f"The mail has over {MAIL_BYTES:,} bytes.")
    try:
        message = mail.parsed(raw)
    except InvalidRecord as error:
        return error.with_traceback(None)
    if is_stored and _is_deleted(message):
        return Skipped("The mail has been deleted from its mailbox.", option=None)
    text = mail.readable(message, is_text)
    if not text.strip():
        return InvalidRecord("missing_content", "The mail is empty.")
    obj: dict[str, Any] = {fields.text_field[0]: text}
    if len(fields.id_fields) == 1 and fields.id_fields[0] != KAFKA_KEY:
        found = _ID.search(mail.header(message, "message-id"))
        obj[fields.id_fields[0]] = found[0] if found else f"mail-{content_hash(text)}"
    if is_stored and (delivered := next(_times(message), None)):
        obj[fields.ts_field] = delivered
    return obj


def content_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _bytes_of(message: Message) -> tuple[bytes, bool]:
    """And whether they are UTF-8 whatever the mail says, as for one that was parsed from a string."""
    try:
        return message.as_bytes(), False
    except UnicodeError:
        return message.as_string().encode(errors="replace"), True


def _is_deleted(message: Message) -> bool:
    """An mbox keeps deleted and moved mails until it is compacted, and may begin with bookkeeping."""
    status = mail.header(message, "x-mozilla-status")
    is_expunged = bool(re.fullmatch("[0-9a-fA-F]{4}", status) and int(status, 16) & _EXPUNGED)
    return is_expunged or "D" in mail.header(message, "x-status") or "x-imap" in message


def _times(message: Message) -> Iterator[int]:
    """A sender can write any `Date`. The first `Received` is by the server that delivered the mail."""
    for written in (mail.header(message, "received").rpartition(";")[2], mail.header(message, "date")):
        with suppress(ValueError, OverflowError, IndexError):
            if (date := parsedate_tz(written)) and _EARLIEST < (moment := mktime_tz(date)) <= time.time():
                yield moment
