"""Asking a model's learners to wait for a moment, so that `promote` can catch up with them.

This only saves it attempts: what keeps a switch exact is that it names the version it has caught up with.
"""

from stream_nb.store.damage import whole_number

NOTE = b"pause"  # until when, in epoch microseconds
LONGEST = 4.0  # seconds. A time further ahead was written before the clock was set back


def until(now: int, seconds: float) -> bytes:
    return b"%d" % (now + min(seconds, LONGEST) * 10**6)


def is_paused(note: bytes, now: int) -> bool:
    return bool(note) and 0 < whole_number(note, "a note") - now <= LONGEST * 10**6
