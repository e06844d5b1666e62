"""What a store offers: tables of bytes, counters and preconditions. It knows nothing of Bayes or feedback.

Both backends hold the same bytes in the same tables, so a snapshot is a copy of the tables. The empty value
stands for "absent" throughout. docs/formats.md gives the format.
"""

import itertools
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple, Self, cast, get_args

import msgpack
import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_nb.core.errors import InvalidSetting, StreamNBError, UnknownModel, WrongValue

# What a generation is to its model. `NAME@ROLE` names any but the current one.
Role = Literal["current", "candidate", "previous", "unfinished"]
ROLES: tuple[Role, ...] = get_args(Role)

_MISSING = {
    "candidate": ("candidate", "Make one with 'stream-nb rebuild'."),
    "previous": ("previous model", "There is one after 'stream-nb promote', until it is dropped."),
    "unfinished": ("unfinished rebuild", "Another rebuild, an erase or a drop may have ended it."),
}
ABSENT = b""
Queue = Literal["human", "auto"]  # tables that can also be read in key order
Table = Literal[
    "state", "rows", "counters", "histograms", "ledger", "positions", "notes", "awaiting", "human", "auto"
]
Entries = dict[bytes, bytes]
TABLES: tuple[Table, ...] = get_args(Table)
QUEUES: tuple[Queue, ...] = get_args(Queue)
VERSION_BYTES = 6  # in front of a ledger entry
TIME_BYTES = 8  # in front of an awaiting entry
AWAITING_OVERHEAD = 200  # bytes that a server spends on an awaiting entry besides its key and value
# The change log keeps the last LOG_MIN commits, and more while within both bounds.
LOG_MIN, LOG_MAX, LOG_MAX_BYTES = 16, 4096, 4 * 2**20
# How much of the log one call reads. A cache that is further behind starts afresh.
LOG_READ_BYTES = 400_000
REGISTER = "_routes"  # a hidden model, for what belongs to no one model; see `lifecycle.tenants`
WRITER_LIFE = 7 * 86400 * 10**6  # how long a silent writer's resent commit is still recognised


def name_and_role(model: str) -> tuple[str, Role]:
    """
    >>> name_and_role("tickets"), name_and_role("tickets@previous")
    (('tickets', 'current'), ('tickets', 'previous'))
    """
    if not (found := re.fullmatch(rf"(\w[\w.\-]{{0,127}})(?:@({'|'.join(ROLES[1:])}))?", model)):
        expected = "up to 128 letters, digits, dots, dashes and underscores"
        roles = ", and then @candidate or @previous" if "@" in model else ""
        raise WrongValue("model", f"{expected}{roles}, not {model!r}")
    return found[1], cast(Role, found[2] or "current")


def new_generation() -> str:
    return secrets.token_hex(6)


class Conflict(StreamNBError):
    """Read again and build the commit anew: something that it assumed no longer holds."""


class Cursor(NamedTuple):
    """One model version. Numbers repeat after a rollback; the random stamp does not."""

    generation: str
    version: int
    stamp: bytes


class Head(msgspec.Struct):
    """All of a model that is not per feature or per record. Times are in epoch microseconds."""

    cursor: Cursor
    time: int
    meta: bytes
    counters: Entries
    histograms: Entries


class Reading(msgspec.Struct):
    """Values of one version. `head` is None if that is still the version the reader had."""

    now: int
    head: Head | None
    values: dict[Table, list[bytes]]
    changed: list[bytes] | None  # rows touched since the reader's version; None if that cannot be told
    refreshed: Entries  # the watched rows among those, or all watched rows


class Cells(NamedTuple):
    """Changes to rows. Row i has `widths[i]` changes, in order of class.

    A change is a line of `numbers`, of shape (changes, 4): class id, occurrences, documents, and a
    guard. With a guard above 0 it is skipped unless the row was created at or before that version.
    """

    keys: Sequence[bytes] = ()
    widths: NDArray[np.int64] = np.zeros(0, np.int64)
    numbers: NDArray[np.int64] = np.zeros((0, 4), np.int64)


class Sizing(msgspec.Struct):
    """What a commit's builder and the store tell each other about its size. It never changes the result."""

    # From the builder.
    can_shrink: bool = False  # if others keep overtaking its merge, `Conflict` is better than holding Redis
    # From the store.
    by_script: bool | None = None  # whether its merged rows went through Lua, which takes Redis longer
    merge_seconds: float = 0  # for which it kept small commits waiting while its rows were merged


class Commit(msgspec.Struct, kw_only=True):
    """Applied whole or not at all, and once only, however often a writer sends one sequence number."""

    generation: str
    time: int
    writer: bytes = msgspec.field(default_factory=lambda: secrets.token_bytes(8))
    sequence: int = 1
    assumes: dict[Table, Entries] = {}
    writes: dict[Table, Entries] = {}  # of `awaiting`, only deletions
    learned: Entries = {}  # ledger entries, which get this commit's version put in front
    counters: dict[bytes, int] = {}
    cells: Cells = Cells()
    folds: dict[int, int] = {}  # in each row that `cells` names, move these classes' counts to those
    erase: Entries = {}  # rows to delete, each only if it still has this value
    frees: bool = False  # it does not make the model grow, so a full store accepts it
    classes: int = 1  # the most that one of its rows can have, which says what it may cost
    sizing: Sizing = msgspec.field(default_factory=Sizing)
    # The version that it was planned on. If it comes straight after that, the store may say what it `made`.
    planned_on: Head | None = None
    made: Head | None = None

    @property
    def is_empty(self) -> bool:
        return not (
            any(self.writes.values()) or self.learned or self.counters or self.cells.keys or self.erase
        )

    def ledger_entries(self, version: int) -> list[bytes]:
        """The values of `learned` as they are stored."""
        prefix = version.to_bytes(VERSION_BYTES)
        return [prefix + entry for entry in self.learned.values()]

    def touched(self, counters: Sequence[bytes] = ()) -> bytes:
        """For the change log: the keys that it writes, by table, apart from rows.

        Counters come first, so that a reader can take them without unpacking the rest.
        """
        keys = {"counters": counters} | {table: list(entries) for table, entries in self.writes.items()}
        keys.pop("awaiting", None)  # that table is outside the versions
        keys["ledger"] = [*keys.get("ledger", ()), *self.learned]
        return bytes(msgpack.packb(keys, use_bin_type=False))


class Switch(NamedTuple):
    """It holds only while both generations are at these versions. One that had `leaves_as` is deleted."""

    current: Cursor
    other: Cursor
    role: Role  # of the other
    leaves_as: Role  # the role that the current generation gets
    becomes: Cursor  # the other's next version, whose change log is empty


class Writes:
    """Counts the changes that a process has tried to make to one model. No value ever comes twice."""

    def __init__(self) -> None:
        self.count, self._next = 0, itertools.count(1)

    @contextmanager
    def counting(self) -> Iterator[None]:
        """It counts at the end, so whoever sees the new number and then reads finds the change."""
        try:
            yield
        finally:
            self.count = next(self._next)


class Store(ABC):
    """One model's place on a server or in a file. Safe to share between threads."""

    def __init__(self, url: str, model: str) -> None:
        self.url = url
        self.model = model  # as the user names it, with its role
        self.name, self.role = name_and_role(model)
        self._is_writable = self.role == "current"
        self._writes = Writes()

    @property
    def writes(self) -> int:
        """Changes with every `apply`, `publish`, `switch` and `drop` through this store or its `in_role`."""
        return self._writes.count

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def read(
        self,
        keys: Mapping[Table, Sequence[bytes]],
        since: Cursor | None = None,
        *,
        watched: Sequence[bytes] | None = None,
        histograms: bool = False,
    ) -> Reading:
        """Values by key, in one read-only step. Changed rows are only worked out if `watched` is given."""

    @abstractmethod
    def apply(self, commit: Commit, meanwhile: Callable[[], object] | None = None) -> bool:
        """False if this sequence number had been applied already. Raises `Conflict`.

        A backend that has to wait for a server may call `meanwhile` in that time.
        """

    @abstractmethod
    def queue(self, table: Queue, limit: int) -> Entries:
        """The first entries in key order."""

    @abstractmethod
    def queue_before(self, table: Queue, key: bytes, limit: int) -> Entries:
        """The last entries whose keys are below `key`, from the highest down."""

    @abstractmethod
    def scan(self, table: Table, step: int = 2000) -> Iterator[Entries]:
        """A table in steps of about that many entries. One that is there throughout comes at least once.

        The awaiting messages are those of the current generation, whatever this one's role.
        """

    @abstractmethod
    def follow(self, since: Cursor) -> tuple[Cursor, dict[Table, Entries], Head | None] | None:
        """What the next few commits touched, as it is now; with the head once there are no more.

        None if the log no longer reaches back to `since`.
        """

    @abstractmethod
    def put(self, generation: str, table: Table, entries: Entries, assumes: Entries | None = None) -> None:
        """Write outside the model's versions: notes, or a staged generation. Raises `Conflict`.

        A full store accepts a write that only deletes, or makes no value longer than the one it assumes.
        """

    @abstractmethod
    def hold(self, generation: str, entries: Entries, oldest: int, max_bytes: int) -> None:
        """Add awaiting entries, each led by its time, and drop those before `oldest` or past the cap.

        Raises `Conflict` unless the generation is the current one, or staged.
        """

    @abstractmethod
    def stage(self) -> str:
        """Start an empty generation, which no reader sees yet."""

    @abstractmethod
    def publish(self, generation: str, replace: bool) -> bool:
        """Give a generation this store's role. False if another has it and `replace` is not set.

        A new current generation ends every other role. Replacing also deletes all generations without one.
        """

    @abstractmethod
    def switch(self, switch: Switch) -> None:
        """Make another generation the current one, and give it the awaiting messages. Raises `Conflict`."""

    @abstractmethod
    def scrub(self) -> None:
        """Remove the traces of deleted entries: change logs, generations without a role, and free space."""

    @abstractmethod
    def discard(self, generation: str) -> None:
        """Delete a generation, unless it has a role."""

    @abstractmethod
    def drop(self) -> bool:
        """Delete the model, or under another role only that generation. False if there was none."""

    @abstractmethod
    def structural_faults(self) -> list[str]:
        """Damage that reading the tables would not show, such as a broken file page or index; a line each."""

    @abstractmethod
    def models(self) -> list[str]:
        """Sorted, and without the register."""

    @abstractmethod
    def sibling(self, model: str) -> "Store":
        """Another model over the same connection. Only the first store is closed."""

    @abstractmethod
    def ping(self) -> None:
        """Raises `StoreUnavailable` unless the store answers, and is no replica."""

    @abstractmethod
    def room(self) -> tuple[int, int | None]:
        """The bytes that all models there take, and the most that they can, if that is known."""

    @abstractmethod
    def close(self) -> None: ...

    def shard(self) -> str:
        """Equal for models that the same server holds, and that would lose writes together."""
        return ""

    def in_role(self, role: Role) -> "Store":
        """The same model's generation of that role. Unlike `sibling`, this one can be changed."""
        store = self.sibling(self.name if role == "current" else f"{self.name}@{role}")
        store._is_writable, store._writes = True, self._writes
        return store

    def check_writable(self) -> None:
        if not self._is_writable:
            raise InvalidSetting(
                f"Model {self.model!r} can only be read or dropped. Leave out @{self.role} to change it."
            )

    def note(self, name: str) -> bytes | None:
        return self.read({"notes": [name.encode()]}).values["notes"][0] or None

    def fixed_note(self, key: bytes) -> bytes:
        """One that is written once and later deleted, so that it is the same in any version that has it."""
        return self.note(key.decode()) or ABSENT

    def swap_note(self, name: str, old: bytes | None, new: bytes | None) -> bool:
        """Replace a note if it still is `old`."""
        head, key = self.read({}).head, name.encode()
        assert head is not None
        try:
            self.put(head.cursor.generation, "notes", {key: new or ABSENT}, {key: old or ABSENT})
        except Conflict:
            return False
        return True

    def conflict(self) -> Conflict:
        return Conflict(f"Model {self.model!r} was changed by another process. Try again.")

    def unknown_model(self) -> UnknownModel:
        if self.role != "current":
            what, remedy = _MISSING[self.role]
            return UnknownModel(f"Model {self.name!r} has no {what} in {self.url}. {remedy}")
        return UnknownModel(
            f"There is no model {self.name!r} in {self.url}. "
            "Make it with 'stream-nb learn' or 'create', or list the models with 'stream-nb models'."
        )


def new_stamp() -> bytes:
    return secrets.token_bytes(8)


def first_state(meta: bytes, version: int, time: int) -> Entries:
    """The `state` table of a generation with an empty change log."""
    return {b"meta": meta, b"version": b"%d" % version, b"stamp": new_stamp(), b"time": b"%d" % time}
