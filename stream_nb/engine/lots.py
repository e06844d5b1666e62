"""A batch on its way to many models, and the place that each of those has reached in its source."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord
from stream_nb.core.records import Giver, Rejects
from stream_nb.core.settings import InputFields
from stream_nb.engine.engine import Engine
from stream_nb.formats.debezium import row_of
from stream_nb.formats.parsing import RecordParser
from stream_nb.learning.learner import Source
from stream_nb.learning.outcome import Outcome


class Lot(NamedTuple):
    """`items` were parsed with `fields`, from the objects that `original` gives by their place.

    `header` gives a Kafka header by place and name. `only` names the one model that a place is for.
    """

    items: Batch
    original: Callable[[int], object]
    fields: InputFields
    header: Callable[[int, str], bytes | None] | None = None
    only: Mapping[int, str] = {}
    giver: Giver = Giver()
    sees: Callable[[str], bool] | None = None  # which models its sender may use
    are_cells: bool = False  # of a table, where doccano's separator needs no option

    @staticmethod
    def of(objects: Sequence[object], parser: RecordParser) -> "Lot":
        return Lot(parser.parse_many(objects), objects.__getitem__, parser.fields)

    def row(self, at: int) -> Mapping[str, Any]:
        obj = row_of(self.original(at)) if self.fields.has_events else self.original(at)
        return obj if isinstance(obj, dict | Mapping) else {}


class Journal(Protocol):
    """Where a lot comes from. Each model keeps its own position in it, in its own commits."""

    def set_aside(self, rejects: Rejects) -> None:
        """Keep these safe, by their places in the lot."""

    def unread(self, engine: Engine, places: list[int]) -> tuple[list[int], Source | None]:
        """Those that the model has not passed, and what moves its position past them."""


class Positions:
    """A `Source` for one model's share of a lot. `reached` gives the positions that follow some places."""

    def __init__(
        self,
        model: str,
        places: list[int],
        journal: Journal,
        stored: Mapping[str, bytes | None],
        reached: Callable[[list[int]], Mapping[str, bytes]] | None,
        done: Callable[[Mapping[str, bytes]], object] = len,
    ) -> None:
        self._model, self._places, self._journal, self._stored = model, places, journal, dict(stored)
        self._reached, self._done, self._sent = reached, done, set[int]()

    def set_aside(self, rejects: Rejects) -> None:
        new = [
            (self._places[at], refused(why, self._model, why.id))
            for at, why in rejects
            if at not in self._sent
        ]
        self._journal.set_aside(new)
        self._sent.update(at for at, _ in rejects)

    def moves(self, start: int, stop: int) -> Mapping[str, tuple[bytes | None, bytes]]:
        reached = self._reached(self._places[start:stop]) if self._reached else {}
        return {name: (self._stored[name], value) for name, value in reached.items()}

    def committed(self, start: int, stop: int, outcome: Outcome) -> None:
        if self._reached:
            self._stored |= (reached := self._reached(self._places[start:stop]))
            self._done(reached)


def refused(error: InvalidRecord, model: str, record_id: str | int | None) -> InvalidRecord:
    error.model, error.id = model, record_id
    return error
