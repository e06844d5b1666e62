"""The models that a worker or a server has open: within one memory budget, and with one thread for upkeep."""

import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from typing import Generic, Self, TypeVar

from stream_nb.core.background import Background, Rota
from stream_nb.core.errors import StreamNBError
from stream_nb.core.progress import Advance, unwatched
from stream_nb.engine.engine import Engine
from stream_nb.monitoring import Monitor, Monitoring

_BYTES_OF_ANY = 100_000  # of an open model without its rows, layer and recent messages
_LARGE = 2000  # records. Such a model is refitted in a lane of its own, so that small ones never wait for it
_BUSY_SECONDS, _QUIET_SECONDS = 0.03, 4.0  # of a round of upkeep, beside traffic and without it
_WATCHED, _RESTING = 3, 1  # idle models of each kind that come up in a round


class Member:
    """One open model."""

    def __init__(self, engine: Engine, monitoring: Monitoring | None) -> None:
        self.engine, self._monitoring = engine, monitoring
        self.memory = 0  # as the pool has counted it

    @property
    def monitor(self) -> Monitor | None:
        return self._monitoring.watch(self.engine.store) if self._monitoring else None


_Member = TypeVar("_Member", bound=Member)


class Pool(Generic[_Member]):
    """Safe to share between threads. While it is entered, it expires and refits its models.

    Nothing lives only in a member, so the one that was used longest ago can go at any time.
    """

    def __init__(self, make: Callable[[str], _Member], megabytes: int, monitoring: Monitoring | None) -> None:
        self._make, self._budget, self._monitoring = make, megabytes * 2**20, monitoring
        self._open, self._lock, self.memory = OrderedDict[str, _Member](), threading.Lock(), 0
        # In order of their turns: open models that were used or await a refit, and closed ones that do.
        self._due, self._owed, self._is_busy = dict[str, None](), dict[str, None](), False
        self._lanes = threading.Lock(), threading.Lock()
        self._rotas, self._rounds = (Rota(_WATCHED), Rota(_RESTING)), Background(self.keep_up)
        self._watched: set[str] = set()  # open models that something can come due for by time alone

    def __enter__(self) -> Self:
        self._rounds.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._rounds.stop()

    def start_for(self, owner: object) -> None:
        """Like entering it, for an owner that may be let go without being closed."""
        self._rounds.start()
        weakref.finalize(owner, self._rounds.stopping.set)

    @property
    def names(self) -> list[str]:
        return list(self._open)

    def get(self, name: str) -> _Member:
        """The open one, or a new one that the pool does not keep until it has been `used`."""
        return self._open.get(name) or self._make(name)

    def used(self, member: _Member) -> _Member:
        """For a model that exists. Returns the member that the pool has under its name."""
        name, leaving = member.engine.name, []
        with self._lock:
            member = self._open.setdefault(name, member)
            self._open.move_to_end(name)
            self._due[name], self._is_busy = None, True
            size = (
                _BYTES_OF_ANY
                + member.engine.memory
                + (self._monitoring.memory_of(name) if self._monitoring else 0)
            )
            self.memory, member.memory = self.memory + size - member.memory, size
            while self.memory > self._budget and len(self._open) > 1:
                leaving.append(old := self._close(next(iter(self._open))))
                if old.engine.awaits_refit:
                    self._owed[old.engine.name] = None
        for old in leaving:
            if self._monitoring:
                self._monitoring.retire(old.engine.name)
        return member

    def forget(self, name: str) -> None:
        """For a model that has been dropped."""
        with self._lock:
            self._owed.pop(name, None)
            if name in self._open:
                self._close(name)
        if self._monitoring:
            self._monitoring.forget(name)

    def owe(self, name: str) -> None:
        """Opens a closed model for its upkeep, when there is time."""
        if name not in self._open:
            self._owed[name] = None

    def keep_up(self) -> None:
        """One round. Beside traffic it takes about a tenth of a core, and for idle models next to nothing."""
        began, is_busy, self._is_busy = time.monotonic(), self._is_busy, False
        with self._lock:
            watched = dict.fromkeys(self._watched - self._due.keys(), False)
            idle = self._rotas[0].next_round(watched) + self._rotas[1].next_round(self._resting())
            names, owed = [*idle, *self._due], [] if is_busy else list(self._owed)

        def has_time() -> bool:
            is_wanted = is_busy or self._is_busy or self._rounds.stopping.is_set()
            return time.monotonic() < began + (_BUSY_SECONDS if is_wanted else _QUIET_SECONDS)

        for name in dict.fromkeys(names):
            if name not in idle and not has_time():
                break
            self._keep_up(name)
        for name in takewhile(lambda _: has_time(), owed):
            self._owed.pop(name, None)
            with self._lanes[0], suppress(StreamNBError):
                self._make(name).engine.finish()
        if is_busy and (took := time.monotonic() - began) > _BUSY_SECONDS:
            self._rounds.stopping.wait(min(9 * took, 5))

    def finish(self, advance: Advance = unwatched) -> None:
        """Ends a run of learning: refits each model that awaits that."""
        names = [*(name for name, one in list(self._open.items()) if one.engine.awaits_refit), *self._owed]
        for name in names:
            self.get(name).engine.finish()
            self._owed.pop(name, None)
            advance(1)

    def _keep_up(self, name: str) -> None:
        self._due.pop(name, None)
        if not (member := self._open.get(name)):
            return
        engine = member.engine
        is_large = engine.size >= _LARGE
        engine.keep_up_aside(self._lanes[is_large])
        if not is_large:
            with self._lanes[0]:  # so that the round counts the refit's time
                pass
        with self._lock:
            if name in self._open:
                (self._watched.add if engine.needs_idle_upkeep else self._watched.discard)(name)
                if engine.awaits_refit:
                    self._due[name] = None

    def _resting(self) -> dict[str, bool]:
        """Another process may change their settings. The others are looked at when they are next used."""
        latest = (name for name, _ in zip(reversed(self._open), range(50), strict=False))
        return {name: False for name in latest if name not in self._watched and name not in self._due}

    def _close(self, name: str) -> _Member:
        member = self._open.pop(name)
        self._due.pop(name, None)
        self._watched.discard(name)
        self.memory, member.memory = self.memory - member.memory, 0
        return member
