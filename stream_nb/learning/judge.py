"""Live quality where no served prediction was kept: a sample of records is predicted, and then learned."""

import time
from collections.abc import Callable, Sequence

from stream_nb.features.bags import Bags
from stream_nb.records import Label

Guess = Callable[[Bags], Sequence[Label | None]]

# Enough to fill a drift window in seconds, while it costs a fast learner a few percent of its time.
_PER_SECOND = 200
_BURST = 2000


class Judge:
    """A token bucket decides how many records of each commit are predicted."""

    def __init__(self, guess: Guess, clock: Callable[[], float] = time.monotonic) -> None:
        self._guess, self._clock = guess, clock
        self._spent_until = -float("inf")

    def verdicts(self, bags: Bags, label_of: Callable[[int], Label]) -> list[tuple[Label, Label]]:
        """The predicted and the given label, for an evenly spaced sample."""
        now = self._clock()
        self._spent_until = max(self._spent_until, now - _BURST / _PER_SECOND)
        count = min(len(bags), int((now - self._spent_until) * _PER_SECOND))
        self._spent_until += count / _PER_SECOND
        sample = [i * len(bags) // count for i in range(count)]
        guesses = self._guess(Bags.of(map(bags.__getitem__, sample))) if sample else ()
        return [(guess, label_of(at)) for guess, at in zip(guesses, sample, strict=True) if guess is not None]
