"""A file under a route. The register has the file's position, and each model how far it got in the run."""

from collections.abc import Mapping, Sequence
from functools import cache

import msgspec

from stream_nb.core.errors import PositionMoved, StreamNBError
from stream_nb.core.records import Rejects
from stream_nb.engine.engine import Engine
from stream_nb.engine.files import FileLearning
from stream_nb.engine.lots import Lot, Positions
from stream_nb.engine.route import Route, by_any_spelling
from stream_nb.engine.router import Router
from stream_nb.formats.files.layout import WITHOUT_A_LABEL, listed, matches
from stream_nb.formats.files.reader import FileBatch, RecordFile
from stream_nb.formats.files.spelling import MISSING_MARKS
from stream_nb.formats.labels import DOCCANO
from stream_nb.learning.outcome import Outcome


def check_columns(files: Sequence[RecordFile], route: Route, feedback: bool) -> None:
    """A table that lacks a column of the route is stopped, rather than each of its rows rejected."""
    wanted = dict.fromkeys(route.fields, "--model")
    for file in files:
        columns = file.layout.columns
        lacking = [name for name in wanted if not _has_column(columns, name)]
        answers = [*(one.field for one in route.targets), *WITHOUT_A_LABEL]
        if feedback and route.targets and not any(_has_column(columns, name) for name in answers):
            lacking.append(route.targets[0].field)
        if columns and lacking:
            option = wanted.get(lacking[0], "--target")
            raise StreamNBError(
                f"{file.name} has no column named {lacking[0]!r}; it has {listed(columns)}. Check {option}."
            )


def _has_column(columns: Sequence[str], name: str) -> bool:
    return bool(matches(name, columns) or matches(name.partition(".")[0], columns))


def lot_of(batch: FileBatch) -> Lot:
    @cache
    def row(at: int) -> object:
        if not (isinstance(cells := batch.original(at), dict) and batch.is_table):
            return cells
        trimmed = {name: cell.strip() if isinstance(cell, str) else cell for name, cell in cells.items()}
        return {name: None if str(cell) in MISSING_MARKS else cell for name, cell in trimmed.items()}

    return Lot(batch.items, row, batch.file.options.fields, are_cells=batch.is_table)


def routed_cells(route: Route, lot: Lot, at: int) -> dict[str, object]:
    """A row's tenant and answers, as a worker reads them from JSON."""
    row = lot.original(at)
    names = [*route.fields, *(one.field for one in route.targets)]
    cells = {name: by_any_spelling(row, name) for name in names} if isinstance(row, Mapping) else {}
    for name, is_multi in route.targets:
        if is_multi and isinstance(cell := cells.get(name), str):
            cells[name] = [label.strip() for label in cell.split(lot.fields.label_separator or DOCCANO)]
    return {name: cell for name, cell in cells.items() if cell is not None}


class RoutedModels:
    """What `FileLearning` learns into, in the place of one model."""

    def __init__(self, router: Router) -> None:
        self._router, self._prefix = router, f"route/{router.route.key}/"

    def positions(self, names: Sequence[str]) -> dict[str, bytes | None]:
        found = self._router.tenants.read([(self._prefix + name).encode() for name in names])
        return {name: value or None for name, value in zip(names, found, strict=True)}

    def learn(self, batch: FileBatch, learning: FileLearning) -> None:
        self._move(learning, 0, Outcome())  # so that a run which is killed goes on under the same name
        outcome = self._router.learn(lot_of(batch), _FileJournal(learning))
        self._move(learning, len(batch.items), outcome)

    def time(self) -> int:
        return 0

    def has_evicted_since(self, time: int) -> bool:
        return False

    def _move(self, learning: FileLearning, stop: int, outcome: Outcome) -> None:
        moves = {(self._prefix + name).encode(): move for name, move in learning.moves(0, stop).items()}
        assumed = {name: old or b"" for name, (old, _) in moves.items()}
        if moves and not self._router.tenants.write({name: new for name, (_, new) in moves.items()}, assumed):
            raise PositionMoved
        learning.committed(0, stop, outcome)


class _FileJournal:
    def __init__(self, learning: FileLearning) -> None:
        self._learning, (self._name, self._run, self._before) = learning, learning.run_so_far()

    def set_aside(self, rejects: Rejects) -> None:
        self._learning.set_aside(rejects)

    def unread(self, engine: Engine, places: list[int]) -> tuple[list[int], Positions]:
        if not (self._name and engine.exists):  # a pipe has no position
            return places, Positions(engine.name, places, self, {}, None)
        stored = engine.positions([self._name])
        run, done = msgspec.json.decode(stored[self._name] or b'["", 0]', type=tuple[str, int])
        unread = [at for at in places if run != self._run or self._before + at >= done]

        def reached(some: list[int]) -> Mapping[str, bytes]:
            return {self._name: msgspec.json.encode((self._run, self._before + some[-1] + 1))}

        return unread, Positions(engine.name, unread, self, stored, reached)
