"""When to look labels up again. Any commit may have brought one, and only the ledger can tell."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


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
