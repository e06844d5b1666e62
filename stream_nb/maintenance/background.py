"""The thread on which a process does its upkeep."""

import threading
from collections.abc import Callable
from typing import Self

INTERVAL = 0.5  # seconds between rounds, and so about how late a record expires


class Background:
    """Calls `task` again and again, from `start` until `stop`. The task must not raise."""

    def __init__(self, task: Callable[[], object], patience: float | None = None) -> None:
        self._task, self._patience = task, patience
        self.stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="upkeep", daemon=True)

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
        while not self.stopping.wait(INTERVAL):
            self._task()
