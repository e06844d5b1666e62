"""How a routed learner counts each record once, although no commit spans two models.

Each model stores how far it has read each partition, in its own commits, and passes over anything before
that. The register has a *mark* up to which all models are done, and a worker resumes from it.

A shard can come back older than the mark. So the register also notes where each model had got to, in the
commit that moves the mark. A model that is found behind that note takes the mark back to its own position.
The notes hold only for the mark that they are stored with, so a worker reads both before a model's commit.
"""

import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from itertools import islice

import msgspec

from stream_nb.core.errors import DamagedModel, PositionMoved, UnknownModel
from stream_nb.core.records import Rejects
from stream_nb.engine.engine import Engine
from stream_nb.engine.lots import Positions
from stream_nb.kafka.client.messages import Incoming, Offsets
from stream_nb.kafka.learn import ModelReader
from stream_nb.lifecycle.tenants import REACHED, Tenants
from stream_nb.store.protocol import Entries, Head, Store

_PER_ROUND = 25  # models that are checked again, of those whose offsets this worker has only read

log = logging.getLogger(__name__)


class ModelBehind(PositionMoved):
    """Check every model, and read again what any of them has lost."""


class Marks:
    """The register's side, for one worker. `route` is the route's key."""

    def __init__(self, tenants: Tenants, reader: ModelReader, route: str) -> None:
        self._tenants, self._reader, self._route = tenants, reader, route
        # By shard, the model that this worker last committed to, with its offsets. If the shard has lost any
        # commit of this worker's, it has lost that one.
        self._latest: dict[str, tuple[Store, Offsets]] = {}
        # Offsets that it has only read may be from commits of any age. They are checked in turn, for the last
        # time once their shard is covered: it has had a commit of this worker's since.
        self._only_read, self._covered = dict[str, Offsets](), set[str]()

    def position_name(self, partition: int) -> str:
        return f"kafka/{self._reader.topic_key}/{partition}"

    def noted(self, model: str, partitions: Collection[int]) -> dict[int, tuple[int, int]]:
        """By partition, the offset of the model's first record, and that which it has reached.

        Raises `PositionMoved` if a mark has moved, since the model could then skip records that it lacks.
        """
        keys = [key for p in partitions for key in (self._reader.name(p).encode(), self._key(p, model))]
        found = self._tenants.read(keys)
        if not all(map(self._reader.is_at, partitions, found[::2])):
            raise PositionMoved
        return {p: _decoded(note) for p, note in zip(partitions, found[1::2], strict=True) if note}

    def note(self, model: str, partition: int, first: int, reached: int) -> Entries:
        return {self._key(partition, model): msgspec.json.encode((first, reached))}

    def move(self, marks: Offsets, notes: Entries) -> None:
        moves = {name.encode(): move for name, move in self._reader.moves(marks).items()}
        entries = notes | {name: new for name, (_, new) in moves.items()}
        if not self._tenants.write(entries, {name: old or b"" for name, (old, _) in moves.items()}):
            raise PositionMoved
        self._reader.done.update(marks)

    def committed(self, store: Store, offsets: Offsets) -> None:
        """Raises `ModelBehind`. The check comes after the commit, so that no loss can slip in between."""
        earlier, self._latest[shard] = self._latest.get(shard := store.shard()), (store, offsets)
        self._covered.add(shard)
        if earlier and not (earlier[0].model == store.model and earlier[1].keys() <= offsets.keys()):
            self._check(*earlier)

    def has_read(self, store: Store, offsets: Offsets) -> None:
        self._only_read[store.model] = self._only_read.get(store.model, {}) | offsets
        self._covered.discard(store.shard())

    def check_some(self) -> None:
        """Raises `ModelBehind`."""
        for store, offsets in self._latest.values():
            self._check(store, offsets)
        for model in list(islice(self._only_read, _PER_ROUND)):
            self._check(store := self._tenants.store.sibling(model), offsets := self._only_read.pop(model))
            if store.shard() not in self._covered:
                self._only_read[model] = offsets

    def check_all(
        self, first_offsets: Callable[[Collection[int]], Offsets], visit: Callable[[str, Head], None]
    ) -> bool:
        """Takes the marks back to what the models have. False if any had to be. `visit` is given each."""
        prefix, noted = self._prefix(), dict[str, dict[int, tuple[int, int]]]()
        for key, stored in self._tenants.scan(prefix):
            number, _, model = key.removeprefix(prefix).decode().partition("/")
            if int(number) in self._reader.done:
                noted.setdefault(model, {})[int(number)] = _decoded(stored)
        marks, notes, self._latest, self._only_read = Offsets(), Entries(), {}, {}
        for model, own in noted.items():
            with suppress(DamagedModel):
                offsets, head = self._stored(store := self._tenants.store.sibling(model), own)
                if head:
                    visit(model, head)
                self.has_read(store, offsets)
                for partition, (first, reached) in own.items():
                    if (held := offsets.get(partition, 0)) < reached:
                        marks[partition] = min(
                            max(held, first), marks.get(partition, self._reader.done[partition])
                        )
                        notes |= self.note(model, partition, first, held)
        if marks:
            log.warning("The store has lost commits to %d tenant models. Reading them again.", len(notes))
            kept = first_offsets(marks)
            if any(marks[partition] < kept[partition] for partition in marks):
                log.error("Kafka has deleted some of those records, so these models lack them for good.")
            self.move({partition: max(mark, kept[partition]) for partition, mark in marks.items()}, notes)
        return not marks

    def _check(self, store: Store, offsets: Offsets) -> None:
        with suppress(DamagedModel):
            stored, _ = self._stored(store, offsets)
            if any(stored.get(partition, 0) < offset for partition, offset in offsets.items()):
                raise ModelBehind

    def _stored(self, store: Store, partitions: Collection[int]) -> tuple[Offsets, Head | None]:
        try:
            reading = store.read({"positions": [self.position_name(one).encode() for one in partitions]})
        except UnknownModel:
            return {}, None
        found = zip(partitions, reading.values["positions"], strict=True)
        return {partition: int(at) for partition, at in found if at}, reading.head

    def _prefix(self) -> bytes:
        return REACHED + f"{self._route}/{self._reader.topic_key}/".encode()

    def _key(self, partition: int, model: str) -> bytes:
        return self._prefix() + f"{partition}/{model}".encode()


class TopicJournal:
    """The `Journal` of one batch. `notes` gathers what the commit of the mark must add."""

    def __init__(
        self,
        marks: Marks,
        messages: list[Incoming],
        send: Callable[[Rejects], None],
        go_on: Callable[[], None],
    ) -> None:
        self.notes, self._marks, self._messages = Entries(), marks, messages
        self._send, self._go_on = send, go_on

    def set_aside(self, rejects: Rejects) -> None:
        self._send(rejects)

    def unread(self, engine: Engine, places: list[int]) -> tuple[list[int], Positions]:
        self._go_on()
        marks, messages, exists = self._marks, self._messages, engine.exists
        firsts = {messages[at].partition: messages[at].offset for at in reversed(places)}
        names, noted = {one: marks.position_name(one) for one in firsts}, marks.noted(engine.name, firsts)
        stored = engine.positions(list(names.values())) if exists else {}
        offsets = {partition: int(stored.get(name) or 0) for partition, name in names.items()}
        if any(offsets[partition] < reached for partition, (_, reached) in noted.items()):
            raise ModelBehind

        def reached(some: list[int]) -> Mapping[str, bytes]:
            return {names[messages[at].partition]: b"%d" % (messages[at].offset + 1) for at in some}

        def note(moved: Mapping[str, bytes]) -> None:
            offsets.update(
                {partition: int(moved[name]) for partition, name in names.items() if name in moved}
            )
            for partition, offset in offsets.items():
                self.notes |= marks.note(
                    engine.name, partition, noted.get(partition, (firsts[partition],))[0], offset
                )
            (marks.committed if moved else marks.has_read)(engine.store, dict(offsets))

        unread = [at for at in places if messages[at].offset >= offsets[messages[at].partition]]
        if exists and not unread:  # another worker committed them, and did not get to move the mark
            note({})
        return unread, Positions(engine.name, unread, self, stored, reached if exists else None, note)


def _decoded(stored: bytes) -> tuple[int, int]:
    return msgspec.json.decode(stored, type=tuple[int, int])
