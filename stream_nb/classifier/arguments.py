"""What several methods of `Classifier` do with their arguments."""

from collections.abc import Mapping, Sequence
from typing import Any

from stream_nb.errors import WrongValue
from stream_nb.learning.outcome import Outcome
from stream_nb.records import Rejects


def refuse_others(options: Mapping[str, Any], known: Sequence[str]) -> None:
    if others := sorted(options.keys() - set(known)):
        raise TypeError(f"Unknown argument {others[0]!r}. Choose from: {', '.join(known)}.")


def raises_errors(errors: str) -> bool:
    if errors not in ("raise", "skip"):
        raise WrongValue("errors", f"'raise' or 'skip', not {errors!r}")
    return errors == "raise"


def raise_first(rejects: Rejects) -> None:
    for index, error in rejects:
        error.add_note(f"At index {index}.")
        raise error


class Strict:
    """A source that stops at its first bad record, before the commit that would move past it."""

    def __init__(self, before: int, size: int) -> None:
        self._before, self._committed, self._is_batch = before, before, before + size > 1

    def set_aside(self, rejects: Rejects) -> None:
        index, error = rejects[0]
        if self._is_batch:
            error.add_note(
                f"At index {self._before + index}. The first {self._committed} records were committed."
            )
        raise error

    def moves(self, start: int, stop: int) -> dict[str, tuple[bytes | None, bytes]]:
        return {}

    def committed(self, start: int, stop: int, outcome: Outcome) -> None:
        self._committed = self._before + stop
