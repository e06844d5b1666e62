"""Live traffic for `demo --serve`: calm at first, then with a new topic and a surge in a known one."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stream_nb.core.records import Record
from stream_nb.demo.tickets import Stream

_TICK_SECONDS = 0.25
_PER_TICK = 15
_CALM_SECONDS = 8
_RISE_SECONDS = 6
_PEAK_SHARE = 0.5


def wave_share(seconds: float) -> float:
    """
    >>> [wave_share(seconds) for seconds in (0, 8, 11, 600)]
    [0.0, 0.0, 0.25, 0.5]
    """
    return _PEAK_SHARE * min(max(seconds - _CALM_SECONDS, 0) / _RISE_SECONDS, 1)


@contextmanager
def feeding(tag: Callable[[list[Record]], object]) -> Iterator[None]:
    """Give `tag` a baseline at once, then a steady stream until the block ends."""
    stream, stop, seen = Stream(), threading.Event(), set[str | None]()

    def named(records: list[Record]) -> list[Record]:
        """Only a message with an id comes up for review. The stream repeats itself, so each gets one once."""
        for record in records:
            if record.text not in seen:
                seen.add(record.text)
                record.id = f"ticket-{len(seen)}"
        return records

    def feed() -> None:
        seconds = 0.0
        while not stop.wait(_TICK_SECONDS):
            seconds += _TICK_SECONDS
            share = wave_share(seconds)
            tag(named(stream.draw(_PER_TICK, share, share / 2)))

    tag(named(stream.baseline()))
    thread = threading.Thread(target=feed, name="demo feed", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
