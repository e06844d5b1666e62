"""The stored forms of ledger entries, of the pages that order them by age, and of awaiting messages."""

import re
import secrets
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Annotated, NamedTuple

import msgspec

from stream_nb.core.option_values import seconds
from stream_nb.core.records import Change, Labels, Provenance, Record
from stream_nb.core.settings import Settings
from stream_nb.store.damage import decoder
from stream_nb.store.protocol import TIME_BYTES, VERSION_BYTES, Entries
from stream_nb.text.bags import Bag

EVERY = 1  # under --multi-label, the class id that all records count under
PAGE_SIZE = 250  # ids
NEVER = -(2**62)  # as an entry's `ts`: its own fields hold no labelling
_MADE_UP = re.compile(rb"\xff|row-[0-9a-f]{32}\Z")
_FAR_FUTURE = 2**52  # in epoch microseconds, the year 2112


class Content(msgspec.Struct, array_like=True, gc=False):
    """What a record says. `text` is only there under `keep_text`.

    `given` counts the last words of the bag, which came as `tokens` and so passed through no tokenizer.
    `checks` are those of a table's row; see `Record`.
    """

    bag: Bag
    text: str | None = None
    given: int = 0
    checks: tuple[int | None, ...] = ()


class Labelling(msgspec.Struct, array_like=True, gc=False):
    """One piece of feedback for an id. The label of a retraction is None.

    Without a date of its own, `ts` is when it arrived. That says little about a record's first label, which
    may be years old. Such a one is `undated`, and ranks below all that are not. With a `change`, `label` is
    the whole set that results from it and from those below it.
    """

    label: Labels | None
    ts: int
    auto: bool = False
    meta: Provenance | None = None
    weight: int = 1
    reverted: int = 0  # the time of the `revert` that took it back
    content: Content | None = None
    undated: bool = False
    repeated: int | None = None  # the latest date with which it has come again
    change: Change | None = None

    @property
    def latest(self) -> int:
        return self.ts if self.repeated is None else self.repeated


class About(msgspec.Struct, omit_defaults=True, gc=False):
    """What an entry holds besides what is counted. `model.history` reads and writes it."""

    meta: Provenance | None = None  # of the label in force
    record_meta: Provenance | None = None  # None where it equals `meta`
    repeated: int | None = None
    renames: int = 0  # how many the model had had when `history` was written
    text: str | None = None
    given: int = 0
    checks: tuple[int | None, ...] = ()
    history: tuple[Labelling, ...] = ()
    copies: Annotated[int, msgspec.Meta(ge=0)] = 1  # by which balancing has multiplied the weight
    erased: bool = False
    change: Change | None = None


class Entry(msgspec.Struct, array_like=True, gc=False):
    """The label in force for one id. A retracted one has no bag, and stays to outrank older feedback.

    `born` is the time of its first commit, made distinct within a page. Times are in epoch microseconds.
    Under --multi-label, `class_id` is `EVERY`, and the record counts under each of `label_ids` as well.
    """

    class_id: int
    born: int
    ts: int
    auto: bool
    bag: Bag | None
    weight: Annotated[int, msgspec.Meta(ge=1, le=2**40)] = 1
    about: About | None = None
    undated: bool = False
    label_ids: tuple[int, ...] = ()

    def after_merges(self, merged: Mapping[int, int]) -> "Entry":
        """A record that had two labels which are now one names that one twice, as it is counted."""
        if merged:
            self.class_id = merged.get(self.class_id, self.class_id)
            self.label_ids = tuple(sorted(merged.get(one, one) for one in self.label_ids))
        return self

    @property
    def is_erased(self) -> bool:
        return self.about is not None and self.about.erased

    @property
    def dated(self) -> int:
        """Whence forgetting counts: the latest date of its feedback, but no later than its birth."""
        if self.undated or not self.about:
            return self.born if self.undated else min(self.born, max(self.ts, 0))
        dates = [self.born if one.undated else one.latest for one in self.about.history]
        return min(self.born, max(0, self.ts, self.about.repeated or 0, *dates))


class Slot(NamedTuple):
    """An id's place in a queue, which is in order of `time`: that of its birth, or under forgetting its date.

    When a person's label replaces an automatic one, the id gets a slot in the human queue. Its old slot
    stays until it expires, and stands for nothing. `revert` can move an id the other way.
    """

    time: int
    born: int
    key: bytes


class Page(msgspec.Struct, array_like=True, gc=False):
    """Some slots in order, from the time `born` on. Without `times`, each is born just after the last."""

    born: int
    ids: list[bytes]
    times: list[tuple[int, int]] | None = None

    def __post_init__(self) -> None:
        if self.times is not None and len(self.times) != len(self.ids):
            raise ValueError("A time for each id")

    def slots(self) -> list[Slot]:
        times = self.times or zip(count(self.born), count(self.born))
        return [Slot(time, born, key) for (time, born), key in zip(times, self.ids, strict=False)]


class Awaiting(msgspec.Struct, array_like=True, gc=False):
    """A tagged message's content, and the answer that it was served. `era` is that of the model then."""

    served: Labels | None
    bag: Bag
    text: str | None = None
    given: int = 0
    meta: Provenance | None = None
    era: int = 0
    confidence: float | None = None
    status: str | None = None
    renames: int = 0  # how many the model had had when it served this answer
    checks: tuple[int | None, ...] = ()

    @property
    def content(self) -> Content:
        return Content(self.bag, self.text, self.given, self.checks)


encode = msgspec.msgpack.Encoder().encode
decode_page = decoder(Page, "a page of the ledger's queue")
decode_entry = decoder(Entry, "a ledger entry", skip=VERSION_BYTES)
_decode_awaiting = decoder(Awaiting, "an awaiting message", skip=TIME_BYTES)


def content_of(record: Record, bag: Bag, settings: Settings) -> Content:
    return Content(bag, record.text if settings.keep_text else None, len(record.tokens or ()), record.checks)


def id_key(record_id: str | int) -> bytes:
    return str(record_id).encode()


def is_unnamed(key: bytes) -> bool:
    """Whether the key was made up for a record without an id, or for the unfinished last row of a file."""
    return _MADE_UP.match(key) is not None


def learned_at(stored: bytes) -> int:
    """The version that added an entry's counts."""
    return int.from_bytes(stored[:VERSION_BYTES])


def pages(slots: Sequence[Slot]) -> Entries:
    """For slots in order."""
    made = {}
    for start in range(0, len(slots), PAGE_SIZE):
        times, borns, ids = zip(*slots[start : start + PAGE_SIZE], strict=True)
        is_plain = times == borns == tuple(range(times[0], times[0] + len(ids)))
        made[_page_key(times[0])] = encode(
            Page(times[0], list(ids), None if is_plain else list(zip(times, borns, strict=True)))
        )
    return made


def plain_pages(born: int, ids: Sequence[bytes]) -> Entries:
    """The same as `pages`, for ids that are born one after the other and have no earlier dates."""
    starts = range(0, len(ids), PAGE_SIZE)
    return {_page_key(born + at): encode(Page(born + at, list(ids[at : at + PAGE_SIZE]))) for at in starts}


def _page_key(time: int) -> bytes:
    return time.to_bytes(TIME_BYTES) + secrets.token_bytes(4)


def encode_awaiting(time: int, message: Awaiting) -> bytes:
    return time.to_bytes(TIME_BYTES) + encode(message)


def tagged_at(stored: bytes) -> int:
    return int.from_bytes(stored[:TIME_BYTES])


def decode_awaiting(stored: bytes, oldest: int) -> Awaiting | None:
    """None if there is no message, or if it was tagged before `oldest`."""
    if not stored:
        return None
    message = _decode_awaiting(stored)
    return message if tagged_at(stored) >= oldest else None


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
