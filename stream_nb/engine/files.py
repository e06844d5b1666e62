"""Learning a file so that no record counts twice, however often the run is interrupted or repeated."""

import hashlib
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Protocol

import msgspec
from msgspec.structs import replace

from stream_nb.core.errors import InvalidRecord, PositionMoved, Skipped, StreamNBError
from stream_nb.core.records import Record, Tally
from stream_nb.formats.files.reader import FileBatch, RecordFile
from stream_nb.formats.files.text import Block, records

if TYPE_CHECKING:
    from stream_nb.engine.engine import Engine
    from stream_nb.learning.outcome import Outcome

BATCH_SIZE = 60_000  # several commits, which the learner overlaps within one batch
# A few labels by id may well be given twice on purpose (ham, spam, ham again). The ledger copes with them.
_LONGEST_FEEDBACK = 100


class Position(msgspec.Struct, frozen=True):
    """How much of a file has been consumed. Stored under the file's path, and under its first record."""

    path: str
    fields: str  # a hash of which field or column was read as what
    records: int = 0
    digest: str = ""  # of those records' text, without line endings and blank lines
    first: str = ""
    last: str = ""
    last_length: int = 0
    anonymous: bool = False  # some record had no id, so learning it again would count it twice
    unfinished: str | None = None  # the last record may yet grow; if so, the id under which to correct it
    began: int = 0  # a time before which none of its records was learned
    run: str = ""  # new whenever the file is learned from its start, or again in part


class Destination(Protocol):
    """One model, or those of a route."""

    def positions(self, names: Sequence[str]) -> Mapping[str, bytes | None]: ...

    def learn(self, batch: FileBatch, learning: "FileLearning") -> None: ...

    def time(self) -> int:
        """Of the last commit."""

    def has_evicted_since(self, time: int) -> bool: ...


class OneModel:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine

    def positions(self, names: Sequence[str]) -> Mapping[str, bytes | None]:
        return self._engine.positions(names)

    def learn(self, batch: FileBatch, learning: "FileLearning") -> None:
        self._engine.learn(batch.items, learning)
        if batch.file.text.size is None:  # a file is tuned at its end, which a pipe may never reach
            self._engine.keep_up_aside()

    def time(self) -> int:
        return self._engine.model.head.time

    def has_evicted_since(self, time: int) -> bool:
        return self._engine.has_evicted_since(time)


class FileLearning:
    """Feeds one file to a learner, as the `Source` whose position moves with each commit."""

    def __init__(
        self,
        file: RecordFile,
        into: Destination,
        *,
        again: bool,
        reject: Callable[[FileBatch, int, InvalidRecord], None],
        notice: Callable[[str], None],
    ) -> None:
        self.tally = Tally()
        self._file, self._into, self._again = file, into, again
        self._reject, self._notice = reject, notice
        self._stored: dict[str, bytes | None] = {}
        # How its fields are read, and how they were before the model came to store the names of more.
        self._readings = [_hash(repr(identity)) for identity in file.layout.identities]
        self._start = Position(file.address, self._readings[0])
        self._position, self._hasher = self._start, hashlib.sha256()
        self._correcting: str | None = None
        self._unfinished: str | None = None
        self._batch: FileBatch

    def run(self, watch: Callable[[Iterable[FileBatch]], Iterable[FileBatch]] = iter) -> None:
        while True:
            try:
                for batch in watch(self._batches()):
                    self._learn(batch)
                return
            except PositionMoved:
                continue  # Another run is on the same file, or the store came back older.

    def _batches(self) -> Iterator[FileBatch]:
        # A generator, so that finding the position also happens under the watcher's progress bar.
        yield from self._file.batches(BATCH_SIZE, self._remaining())

    def _learn(self, batch: FileBatch) -> None:
        items = batch.items
        if self._correcting and isinstance(first := items[0], Record) and first.id is None:
            items[0] = replace(first, id=self._correcting)
        last = items[-1]
        # Half a JSON object never parses, but half a row looks like a whole one.
        open_row = batch.file.layout.has_rows and not batch.file.text.ends_with_newline
        may_grow = open_row or not isinstance(last, Skipped)
        self._unfinished = None
        if self._stored and batch.is_last and isinstance(last, InvalidRecord) and may_grow:
            self._unfinished = (self._correcting if len(items) == 1 else None) or ""
        elif self._stored and batch.is_last and open_row and isinstance(last, Record):
            if last.id is None and last.has_content and not last.retract:
                items[-1] = replace(last, id=f"row-{uuid.uuid4().hex}")
                self._position = replace(self._position, anonymous=True)
            self._unfinished = str(items.ids[-1] or "")
        self._batch, self._correcting = batch, None
        self._advanced = lru_cache(1)(self._advance)  # asked for up to three times a commit
        self._into.learn(batch, self)

    def run_so_far(self) -> tuple[str, str, int]:
        """The name of the file's position if it has one, that of this run, and the records done."""
        return next(iter(self._stored), ""), self._position.run, self._position.records

    def set_aside(self, rejects: list[tuple[int, InvalidRecord]]) -> None:
        for index, error in rejects:
            self._reject(self._batch, index, error)

    def moves(self, start: int, stop: int) -> Mapping[str, tuple[bytes | None, bytes]]:
        if not self._stored:
            return {}
        position, _ = self._advanced(start, stop)
        return {name: (value, msgspec.json.encode(position)) for name, value in self._stored.items()}

    def committed(self, start: int, stop: int, outcome: "Outcome") -> None:
        self.tally.add(outcome.tally)
        if self._stored:
            self._position, self._hasher = self._advanced(start, stop)
            self._stored = dict.fromkeys(self._stored, msgspec.json.encode(self._position))
            self._again = False

    def _advance(self, start: int, stop: int) -> tuple[Position, "hashlib._Hash"]:
        raws, items, before = self._batch.raws[start:stop], self._batch.items, self._position
        without_id = (items[at] for at, name in enumerate(items.ids[start:stop], start) if name is None)
        hasher = self._hasher.copy()
        if not raws:
            return before, hasher
        hasher.update(_framed(raws))
        position = replace(
            before,
            records=before.records + len(raws),
            digest=hasher.hexdigest(),
            first=before.first or _hash(raws[0]),
            last=_hash(raws[-1]),
            last_length=len(raws[-1]),
            anonymous=before.anonymous or any(isinstance(item, Record) for item in without_id),
            unfinished=self._unfinished if stop == len(self._batch.raws) else None,
        )
        return position, hasher

    def _remaining(self) -> Iterator[Block | None]:
        """The records that the stored position has not passed."""
        file, start = self._file, self._start
        self._position, self._hasher, self._correcting = start, hashlib.sha256(), None
        if file.path == "-" or file.text.size is None or not (first := next(records(file.blocks()), None)):
            return file.blocks()
        starts = [
            f"file-start:{_hash(fields + file.layout.partition + first[1])}" for fields in self._readings
        ]
        names = [f"file:{_hash(start.path)}", *starts]
        stored = self._into.positions(names)
        self._stored = {name: stored[name] for name in names[:2]}
        own, *copies = (msgspec.json.decode(v, type=Position) if v else None for v in stored.values())
        alike = next(filter(None, copies), None)
        began = min((p.began for p in (own, alike) if p), default=self._into.time())
        self._position = replace(start, began=began, run=uuid.uuid4().hex[:12])
        if self._again:
            return file.blocks()
        if own and not own.records:  # under a route, some models may have had their share of the first batch
            self._position = replace(self._position, run=own.run)
            return file.blocks()
        alike = alike if alike and alike.records else None
        if alike and not alike.anonymous and alike.records <= _LONGEST_FEEDBACK:
            alike = None
        known = dict.fromkeys(p for p in (own, alike) if p and p.fields in self._readings)
        for position in sorted(known, key=lambda position: -position.records):
            if (rest := self._resume(position)) is not None:
                return rest
        for earlier in filter(None, (own, alike)):
            self._check_remembered(earlier)
        if own:
            self._start_over(own)
        elif alike:
            self._notice(f"{file.name} begins like {alike.path} but differs from it; learning all of it.")
        return file.blocks()

    def _resume(self, position: Position) -> Iterator[Block] | None:
        """What follows the position, or None if the file does not begin with what was consumed."""
        blocks = (block for block in self._file.blocks() if block and block[0])
        hasher, before_last = hashlib.sha256(), position.records - 1
        for lines, raws, cells in blocks:  # noqa: B007
            hasher.update(_framed(raws[:before_last]))
            if before_last < len(raws):
                break
            before_last -= len(raws)
        else:
            return None
        through_last = hasher.copy()
        through_last.update(_framed([raws[before_last][: position.last_length]]))
        has_grown = len(raws[before_last]) > position.last_length
        if through_last.hexdigest() != position.digest or (has_grown and position.unfinished is None):
            return None

        self._position = replace(position, path=self._start.path, records=position.records - has_grown)
        if has_grown:
            self._position = replace(
                self._position, run=f"{position.run[:12]}+{position.records}:{position.last}"
            )
        self._hasher = hasher if has_grown else through_last
        self._correcting = position.unfinished if has_grown else None
        name, read = self._file.name, f"{self._position.records:,}"
        copy = f" as {position.path}" if position.path != self._start.path else ""
        at = before_last + (not has_grown)
        if not (following := (lines[at:], raws[at:], cells[at:]) if lines[at:] else next(blocks, None)):
            self._notice(f"Skipped {name}: it has been learned{copy}. Use --again to learn it once more.")
            return iter(())
        place = f"{self._file.layout.unit} {following[0][0]:,}"
        self._notice(f"Resuming {name} at {place}; records read before{copy}: {read}.")
        return chain([following], blocks)

    def _check_remembered(self, earlier: Position) -> None:
        """Only the ledger keeps a record that is learned again from counting twice."""
        if self._into.has_evicted_since(earlier.began) and self._has_rows_of(earlier):
            raise StreamNBError(
                f"{self._file.name} was learned before it was changed, and records from that time have left "
                "the ledger (--remember), so they would count twice. Learn the changed rows from their own "
                "file, drop the model first, or use --again."
            )

    def _has_rows_of(self, earlier: Position) -> bool:
        marks = {earlier.first, earlier.last}
        return any(_hash(raw) in marks for _, raw, _ in records(self._file.blocks()))

    def _start_over(self, earlier: Position) -> None:
        name = self._file.name
        if earlier.fields not in self._readings:
            self._notice(f"{name} was learned before with other fields or columns; learning all of it.")
            return
        if earlier.anonymous and self._has_rows_of(earlier):
            raise StreamNBError(
                f"{name} has been edited since it was learned, and its records have no ids, so they would "
                "count twice. Learn the new rows from their own file, drop the model first, or use --again."
            )
        self._notice(f"{name} has changed since it was learned; learning all of it.")


def _framed(raws: Iterable[str]) -> bytes:
    return "\0".join([*raws, ""]).encode(errors="replace")


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
