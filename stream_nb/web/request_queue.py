"""Requests that queue for one scorer or learner."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from stream_nb.core.errors import StoreUnavailable


class RequestQueue:
    """One request at a time. When one finds the store down, those that were waiting behind it fail with it.

    Otherwise each would wait out its own timeout in turn, and the last would get its 503 after minutes.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._failure: StoreUnavailable | None = None

    def turn(self) -> AbstractContextManager[None]:
        """Calling this joins the queue, and entering the result waits for the turn."""
        return self._wait(self._failure)

    @contextmanager
    def _wait(self, failure_on_arrival: StoreUnavailable | None) -> Iterator[None]:
        with self._lock:
            if self._failure and self._failure is not failure_on_arrival:
                raise type(self._failure)(*self._failure.args)
            try:
                yield
            except StoreUnavailable as error:
                # A copy, because the traceback would keep the request's records alive.
                self._failure = type(error)(*error.args)
                raise
