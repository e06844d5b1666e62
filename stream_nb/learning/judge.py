"""Live quality where no served prediction was kept: a sample of records is predicted, and then learned."""

import time
from collections.abc import Callable, Sequence

from stream_nb.core.records import Label, Status
from stream_nb.text.bags import Bags

Guess = Callable[[Bags], Sequence[tuple[Label | None, Status]]]

# Enough to fill a drift window in seconds, while it costs a fast learner a few percent of its time.
_PER_SECOND = 200
_BURST = 2000


class Judge:
    """A token bucket decides how many records of each commit are predicted."""

    def __init__(self, guess: Guess, clock: Callable[[], float] = time.monotonic) -> None:
        self._guess, self._clock = guess, clock
        self._spent_until = -float("inf")

    def predictions(self, bags: Bags) -> list[tuple[int, Label, Status]]:
        """The place, predicted label and status of each record in an evenly spaced sample."""
        now = self._clock()
        self._spent_until = max(self._spent_until, now - _BURST / _PER_SECOND)
        count = min(len(bags), int((now - self._spent_until) * _PER_SECOND))
        self._spent_until += count / _PER_SECOND
        sample = [i * len(bags) // count for i in range(count)]
        guesses = self._guess(Bags.of(map(bags.__getitem__, sample))) if sample else ()
        pairs = zip(sample, guesses, strict=True)
        return [(at, label, status) for at, (label, status) in pairs if label is not None]
