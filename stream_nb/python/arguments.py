"""What several methods of `Classifier` do with their arguments."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NoReturn

from stream_nb.core.errors import InvalidRecord, WrongValue
from stream_nb.core.records import Rejects
from stream_nb.evaluation.runs import Case, Reject, numbered
from stream_nb.formats.frames import batches_of
from stream_nb.formats.parsing import RecordParser
from stream_nb.learning.outcome import Outcome


def refuse_others(options: Mapping[str, Any], known: Sequence[str]) -> None:
    if others := sorted(options.keys() - set(known)):
        raise TypeError(f"Unknown argument {others[0]!r}. Choose from: {', '.join(known)}.")


def raises_errors(errors: str) -> bool:
    if errors not in ("raise", "skip"):
        raise WrongValue("errors", f"'raise' or 'skip', not {errors!r}")
    return errors == "raise"


def raise_at(index: int, error: InvalidRecord) -> NoReturn:
    error.add_note(f"At index {index}.")
    raise error


def raise_first(rejects: Rejects) -> None:
    if rejects:
        raise_at(*rejects[0])


def cases_of(
    records: Any, labels: Iterable[Any] | None, parser: RecordParser, errors: str
) -> tuple[Iterator[Case], Reject | None]:
    """Records to test a model on, and what to do with one that is rejected later."""
    cases = numbered(chain.from_iterable(batches_of(records, labels, parser)))
    return (map(_well_formed, cases), _raise) if raises_errors(errors) else (cases, None)


def _well_formed(case: Case) -> Case:
    if type(case.item) is InvalidRecord:
        _raise(case, case.item)
    return case


def _raise(case: Case, error: InvalidRecord) -> None:
    raise_at(case.line - 1, error)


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
