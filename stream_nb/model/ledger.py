"""The stored forms of ledger entries, of the pages that order them by age, and of awaiting messages."""

import re
import secrets
from collections.abc import Sequence
from typing import Annotated

import msgspec

from stream_nb.features.bags import Bag
from stream_nb.option_values import seconds
from stream_nb.records import Label
from stream_nb.settings import Settings
from stream_nb.store.damage import decoder
from stream_nb.store.protocol import TIME_BYTES, VERSION_BYTES, Entries
from stream_nb.values import MAX_WEIGHT

PAGE_SIZE = 250  # ids
_MADE_UP = re.compile(rb"\xff|row-[0-9a-f]{32}\Z")
_FAR_FUTURE = 2**52  # in epoch microseconds, the year 2112


class Entry(msgspec.Struct, array_like=True, gc=False):
    """The label in force for one id. A retracted one has no bag, and stays to outrank older feedback.

    `born` is the time of its first commit, made distinct within a page. Times are in epoch microseconds.
    """

    class_id: int
    born: int
    ts: int
    auto: bool
    bag: Bag | None
    weight: Annotated[int, msgspec.Meta(ge=1, le=MAX_WEIGHT)] = 1


class Page(msgspec.Struct, array_like=True, gc=False):
    """Part of a queue: a slot for each of the ids born at `born`, `born + 1` and so on.

    When a person's label replaces an automatic one, the id gets a slot in the human queue. Its old slot
    stays until it expires, and stands for nothing.
    """

    born: int
    ids: list[bytes]


class Awaiting(msgspec.Struct, array_like=True, gc=False):
    """A tagged message's content, and the label that it was served."""

    served: Label | None
    bag: Bag


encode = msgspec.msgpack.Encoder().encode
decode_page = decoder(Page, "a page of the ledger's queue")
decode_entry = decoder(Entry, "a ledger entry", skip=VERSION_BYTES)
_decode_awaiting = decoder(Awaiting, "an awaiting message", skip=TIME_BYTES)


def id_key(record_id: str | int) -> bytes:
    return str(record_id).encode()


def is_unnamed(key: bytes) -> bool:
    """Whether the key was made up for a record without an id, or for the unfinished last row of a file."""
    return _MADE_UP.match(key) is not None


def encode_entry(entry: Entry) -> bytes:
    """A weight of 1 is not stored, so an unweighted entry is the same in formats 1 and 2."""
    return encode(entry if entry.weight > 1 else msgspec.structs.astuple(entry)[:-1])


def learned_at(stored: bytes) -> int:
    """The version that added an entry's counts."""
    return int.from_bytes(stored[:VERSION_BYTES])


def pages(born: int, ids: Sequence[bytes]) -> Entries:
    return {
        (born + at).to_bytes(TIME_BYTES) + secrets.token_bytes(4): encode(
            Page(born + at, list(ids[at : at + PAGE_SIZE]))
        )
        for at in range(0, len(ids), PAGE_SIZE)
    }


def encode_awaiting(time: int, message: Awaiting) -> bytes:
    return time.to_bytes(TIME_BYTES) + encode(message)


def decode_awaiting(stored: bytes, oldest: int) -> Awaiting | None:
    """None if there is no message, or if it was tagged before `oldest`."""
    if not stored:
        return None
    message = _decode_awaiting(stored)
    return message if int.from_bytes(stored[:TIME_BYTES]) >= oldest else None


def oldest_awaited(settings: Settings, now: int) -> int:
    """Messages tagged before this time no longer wait for a label."""
    return now - microseconds(settings.await_labels) if settings.await_labels else _FAR_FUTURE


def span(settings: Settings) -> int | str:
    """How long a record stays in the ledger. Forgetting needs the record, so its span comes first."""
    return settings.forget_after or settings.remember


def expires_by_age(settings: Settings) -> bool:
    return bool(settings.await_labels) or (isinstance(span(settings), str) and span(settings) != "all")


def microseconds(duration: str) -> int:
    return round(seconds(duration) * 1e6)
