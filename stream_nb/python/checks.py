"""How the Python API refuses wrong arguments and bad records."""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import wraps
from typing import Any, Literal, ParamSpec, TypeVar

from stream_nb.core.errors import (
    InvalidRecord,
    WrongValue,
    shown,
)
from stream_nb.core.records import Item, Rejects
from stream_nb.learning.outcome import Outcome

Errors = Literal["raise", "skip"]
_P = ParamSpec("_P")
_T = TypeVar("_T")


def takes(*names: str) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
    """Puts these options in the place of a method's `**options`, for `help` and against a mistyped name."""

    def decorate(method: Callable[_P, _T]) -> Callable[_P, _T]:
        signature = inspect.signature(method)
        *own, _ = signature.parameters.values()
        own += [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in names]

        @wraps(method)
        def checked(*arguments: _P.args, **keywords: _P.kwargs) -> _T:
            refuse_others(keywords, [parameter.name for parameter in own[1:]])
            return method(*arguments, **keywords)

        vars(checked)["__signature__"] = signature.replace(parameters=own)
        return checked

    return decorate


def refuse_others(options: Mapping[str, Any], known: Collection[str]) -> None:
    if others := sorted(options.keys() - set(known)):
        raise TypeError(f"Unknown argument {others[0]!r}. Choose from: {', '.join(known)}.")


def check_top(top: int | None) -> None:
    if top is not None and not (isinstance(top, int) and top > 0):
        raise WrongValue("top", f"a whole number above 0, not {shown(top)}")


def raises_errors(errors: str) -> bool:
    if errors not in ("raise", "skip"):
        raise WrongValue("errors", f"'raise' or 'skip', not {errors!r}")
    return errors == "raise"


def raise_first(rejects: Rejects) -> None:
    for index, error in rejects:
        error.add_note(f"At index {index}.")
        raise error


def until_a_reject(items: Iterable[Item]) -> Iterator[Item]:
    """Raises at the first bad one. One that an option skips is not bad."""
    for index, item in enumerate(items):
        if type(item) is InvalidRecord:
            raise_first([(index, item)])
        yield item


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
