"""Tuning and expiry beside the learning loop, so that feedback does not wait for them."""

import threading

from stream_nb.errors import StoreUnavailable
from stream_nb.learning.learner import Learner
from stream_nb.store.protocol import Store


def _give_up(error: StoreUnavailable, attempt: int) -> None:
    raise error


class Upkeep:
    """To the store this is one more learner, so a round may be cut off at any point."""

    def __init__(self, store: Store) -> None:
        self._learner = Learner(store, wait=_give_up)
        self._round: threading.Thread | None = None
        self._failure: Exception | None = None

    def begin(self) -> None:
        """Start a round unless one is under way. Raises what the last one raised."""
        if self._round and self._round.is_alive():
            return
        failure, self._failure = self._failure, None
        # The loop meets an outage by itself, and by now this one may be over.
        if failure and not isinstance(failure, StoreUnavailable):
            raise failure
        self._round = threading.Thread(target=self._maintain, name="upkeep", daemon=True)
        self._round.start()

    def finish(self) -> None:
        """Do all that is due, and return when it is done."""
        self._learner.maintain()

    def wait(self, seconds: float) -> None:
        if self._round:
            self._round.join(seconds)

    def _maintain(self) -> None:
        try:
            self._learner.maintain()
        except Exception as error:
            self._failure = error
