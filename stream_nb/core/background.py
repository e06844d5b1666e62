"""Work that a process does in rounds, on a thread of its own."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Self

INTERVAL = 0.5  # seconds between rounds of upkeep, and so about how late a record expires


class Background:
    """Calls `task` again and again, from `start` until `stop`. The task must not raise."""

    def __init__(
        self,
        task: Callable[[], object],
        patience: float | None = None,
        interval: float = INTERVAL,
        name: str = "upkeep",
    ) -> None:
        self._task, self._patience, self._interval = task, patience, interval
        self.stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Waits for a round that is under way, for `patience` seconds if that was given."""
        self.stopping.set()
        self._thread.join(self._patience)

    def _run(self) -> None:
        while not self.stopping.wait(self._interval):
            self._task()


class Rota:
    """Busy models come up in every round. Idle ones take turns, so their number does not add to the work.

    >>> rota = Rota(idle_per_round=1)
    >>> [rota.next_round({"a": False, "b": True, "c": False}) for _ in range(3)]
    [['b', 'a'], ['b', 'c'], ['b', 'a']]
    """

    def __init__(self, idle_per_round: int) -> None:
        self._idle_per_round = idle_per_round
        self._round = 0
        self._last_turn: dict[str, int] = {}

    def next_round(self, is_busy: Mapping[str, bool]) -> list[str]:
        self._round += 1
        self._last_turn = {name: self._last_turn.get(name, 0) for name in is_busy}
        idle = sorted((name for name in is_busy if not is_busy[name]), key=self._last_turn.__getitem__)
        due = [name for name in is_busy if is_busy[name]] + idle[: self._idle_per_round]
        self._last_turn |= dict.fromkeys(due, self._round)
        return due


class Pacer:
    """It rests after each look, so that looking takes at most this `share` of a core."""

    def __init__(self, share: float) -> None:
        self._share, self._rests_until = share, 0.0
        self._seen: object = None

    def has_news(self, state: object, paced: bool = True) -> bool:
        """Whether `state` has changed since the last look, and if `paced`, the rest is over."""
        return state != self._seen and not (paced and time.monotonic() < self._rests_until)

    @contextmanager
    def looking(self, state: object) -> Iterator[None]:
        began = time.monotonic()
        yield
        self._seen, self._rests_until = state, began + (time.monotonic() - began) / self._share
