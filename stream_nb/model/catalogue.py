"""Everything that a generation stores, and what a switch, a snapshot and `erase` do with each thing.

Tables change in commits, and so belong to a version. Notes are the entries of the table `notes`, which may
also change between commits. Whatever is stored must be declared here.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, NamedTuple, Self, TypeVar

import msgspec

from stream_nb.core.records import Labels
from stream_nb.model.meta import StoredLayer
from stream_nb.store.damage import decoding
from stream_nb.store.protocol import ABSENT, Cursor, Store, Table

_T = TypeVar("_T")


class TablePolicy(NamedTuple):
    """Before a switch, the other generation gets a table verbatim, or works it out from the ledger's records.

    `erase` unlearns records from a table, or removes their entries. A snapshot holds every table.
    """

    switch: Literal["verbatim", "relearned", "handed over", "by note"]
    erase: Literal["unlearns", "removes", "by note"] | None


TABLES: dict[Table, TablePolicy] = {
    "state": TablePolicy("relearned", None),
    "rows": TablePolicy("relearned", "unlearns"),
    "counters": TablePolicy("relearned", "unlearns"),
    "histograms": TablePolicy("relearned", "unlearns"),
    "ledger": TablePolicy("relearned", "removes"),
    "human": TablePolicy("verbatim", None),
    "auto": TablePolicy("verbatim", None),
    "positions": TablePolicy("verbatim", None),
    "awaiting": TablePolicy("handed over", "removes"),
    "notes": TablePolicy("by note", "by note"),
}


@dataclass(frozen=True)
class Note(Generic[_T]):
    """A key that ends in "/" stands for a family of notes, of which `at` names one.

    At a switch, a note stays with its generation, or moves to the new current one, as it is or as a function
    makes it. `erase` gives a function the erased ids, or replaces the note by a refit.
    """

    key: bytes
    what: str
    form: type[_T]
    switch: Literal["stays", "moves"] | Callable[[_T], _T]
    snapshot: bool
    erase: Literal["refitted"] | Callable[[_T, Collection[bytes]], _T] | None = None
    codec: Any = msgspec.msgpack

    def at(self, name: str) -> Self:
        return replace(self, key=self.key + name.encode())

    def encode(self, value: _T | None) -> bytes:
        return ABSENT if value is None or value == [] else bytes(self.codec.encode(value))

    def decode(self, stored: bytes | None) -> _T | None:
        with decoding(self.what):
            return self.codec.decode(stored, type=self.form) if stored else None

    def read(self, store: Store) -> _T | None:
        return self.decode(store.note(self.key.decode()))

    def change(self, store: Store, change: Callable[[_T | None], _T | None]) -> None:
        """Calls `change` again if another process writes the note in between."""
        while True:
            old = store.note(self.key.decode())
            new = self.encode(change(self.decode(old)))
            if new == (old or ABSENT) or store.swap_note(self.key.decode(), old, new):
                return


class Claim(msgspec.Struct, array_like=True, gc=False):
    """`reviewer` is a hash of the name. A skipped message is free for everyone but that reviewer."""

    key: bytes
    reviewer: int
    until: int
    is_skip: bool = False


class Draw(msgspec.Struct, array_like=True, gc=False):
    """A message that `suggest` drew at random, and the answer that it was served.

    A message that was drawn after someone had taken it for other reasons is probably a hard one. It counts
    only once the message `counts_with` has a label, or hard ones would be counted sooner than the rest.
    """

    key: bytes
    served: Labels | None
    confidence: float | None
    status: str | None
    drawn_at: int
    tagged_at: int
    era: int = 0
    counts_with: bytes | None = None
    renames: int = 0  # how many the model had had when `served` was written


class TaggerOffset(msgspec.Struct, frozen=True):
    """The tagger may have got further, unless `exact_in` is the model's generation.

    An import starts a new generation, so an offset that comes back with a snapshot is not taken for exact.
    """

    offset: int
    exact_in: str | None = None


class TaggerOffsets(msgspec.Struct):
    topics: dict[str, dict[int, TaggerOffset]] = {}  # by topic key, then by partition
    nonce: str = ""  # new at each write, so that a swap fails after any other write


# The fields of a window in `monitoring.drift_windows`, which is too slow to import here.
Window = dict[str, Any]


def _only_options(window: Window) -> Window:
    """The other model answers differently, so drift and live quality start anew."""
    return {name: window[name] for name in ("size", "baseline", "effect") if name in window}


def _without_words(window: Window, erased: Collection[bytes]) -> Window:
    return window | {"new_words": {}, "usual_words": {}, "usual_messages": 0}


def _without_ids(window: Window, erased: Collection[bytes]) -> Window:
    """A monitor takes the verdicts on the empty id out of its figures."""
    origins = msgspec.convert(window.get("origins", []), list[tuple[bytes, str | None]])
    return window | {"origins": [(b"" if key in erased else key, status) for key, status in origins]}


def _without_claims(claims: list[Claim], erased: Collection[bytes]) -> list[Claim]:
    return [one for one in claims if one.key not in erased]


def _without_draws(draws: list[Draw], erased: Collection[bytes]) -> list[Draw]:
    return [one for one in draws if one.key not in erased and one.counts_with not in erased]


_JSON = msgspec.json

TRAFFIC = Note(b"drift.traffic", "the drift reference", Window, _only_options, True, _without_words, _JSON)
FEEDBACK = Note(b"drift.feedback", "the drift reference", Window, _only_options, True, _without_ids, _JSON)
CLAIMS = Note(b"review/claims", "the reviewers' claims", list[Claim], "moves", True, _without_claims)
SAMPLE = Note(b"review/sample", "the random sample of messages", list[Draw], "moves", True, _without_draws)
# By topic and group: the offsets at which reading began under each id that the topic has had; and a copy
# of the group's offsets, for when Kafka loses them.
TAGGER_STARTS = Note(b"kafka/", "a tagger's start", dict[str, dict[int, int]], "moves", True, None, _JSON)
TAGGER_OFFSETS = Note(b"kafka-offsets/", "a tagger's offsets", TaggerOffsets, "moves", True, None, _JSON)
# When it was made; and the columns of `tuning.deciding.Checked`, which hold no id and no text.
VALIDATION = Note(b"decisions/validation", "the validation", tuple[int, list[list[Any]]], "stays", True)
# When --target-precision was last changed. Earlier answers were not given under that promise.
TARGET_SINCE = Note(b"decisions/since", "when its target was set", int, "moves", True, None, _JSON)
# A snapshot takes only the layer that the model's tuning names, once it has reached its last version.
LAYERS = Note(b"layer/all", "the list of its layers", list[StoredLayer], "stays", False, "refitted")
LAYER_PARTS = Note(b"layer/", "its layer", bytes, "stays", False, "refitted")
REFIT_LEASE = Note(b"layer/lease", "the time of its last refit", bytes, "stays", False)
# The version of the current generation that this one last equalled.
LEVEL_WITH = Note(b"level-with", "how far it has been copied", Cursor, "stays", True)
# The time and a random token of the one process that may copy records into this generation.
COPIER = Note(b"copier", "who is copying it", bytes, "stays", False)
# Until when learners wait for a switch. Times are in epoch microseconds.
PAUSE = Note(b"pause", "the end of a pause", int, "stays", False, None, _JSON)
LONGEST_PAUSE = 4  # seconds. A switch asks for no more, so a longer one means that the clock was set back
# By a hash of its selectors: when a `revert` began that has not finished.
REVERTING = Note(b"revert/", "an unfinished revert", int, "moves", True, None, _JSON)
# 1 while an `erase` has traces left to remove.
ERASING = Note(b"erase", "an unfinished erase", int, "moves", True, None, _JSON)

NOTES: list[Note[Any]] = [one for one in list(vars().values()) if isinstance(one, Note)]


def note_of(key: bytes) -> Note[Any] | None:
    """
    >>> note_of(b"layer/lease") is REFIT_LEASE, note_of(b"layer/5f/0") is LAYER_PARTS, note_of(b"erased")
    (True, True, None)
    """
    found = (one for one in NOTES if key == one.key or (one.key.endswith(b"/") and key.startswith(one.key)))
    return max(found, key=lambda one: len(one.key), default=None)
