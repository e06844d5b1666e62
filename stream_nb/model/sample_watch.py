"""When to look again for labels on the random sample."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stream_nb.model.state import Model

_REST = 20  # times as long as a look took, so that looking takes a twentieth of a core at most


class SampleWatch:
    """Any commit may have brought such a label, and only the ledger can tell."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._rests_until = clock, 0.0
        self._seen: object = None

    def has_news(self, model: Model, paced: bool) -> bool:
        return model.head.cursor != self._seen and not (paced and self._clock() < self._rests_until)

    @contextmanager
    def looking(self, model: Model) -> Iterator[None]:
        began = self._clock()
        try:
            yield
            self._seen = model.head.cursor
        finally:
            self._rests_until = self._clock() + _REST * (self._clock() - began)
