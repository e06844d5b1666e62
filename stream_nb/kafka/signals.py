"""A clean stop on SIGTERM and Ctrl-C."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from stream_nb.kafka.worker import Stopped, Worker

# Under the 10 seconds that Docker allows, with time left to leave the group.
GRACE_SECONDS = 6


@contextmanager
def stopping_on_signals(worker: Worker) -> Iterator[None]:
    """A signal lets the batch in hand finish. A second one, or the end of the grace time, abandons it."""

    def on_signal(number: int, frame: object) -> None:
        if worker.stopping:
            raise Stopped
        worker.stopping = True
        signal.alarm(GRACE_SECONDS)

    earlier = {
        number: signal.signal(number, on_signal) for number in (signal.SIGTERM, signal.SIGINT, signal.SIGALRM)
    }
    try:
        yield
    finally:
        signal.alarm(0)
        for number, handler in earlier.items():
            signal.signal(number, handler)
