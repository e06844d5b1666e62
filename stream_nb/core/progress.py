"""How long work tells of its progress."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

Advance = Callable[[int], object]


def unwatched(done: float) -> None:
    """For work that nobody watches."""


class Progress(NamedTuple):
    """`stage` takes a title and about how many records there are. `tuning` advances by shares of 1."""

    stage: Callable[[str, int | None], AbstractContextManager[Advance]]
    tuning: Callable[[], AbstractContextManager[Callable[[float], object]]]


UNWATCHED = Progress(lambda title, total: nullcontext(unwatched), lambda: nullcontext(unwatched))
