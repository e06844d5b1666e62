"""Small requests that arrive together share one call, and so one read of the store and one thread hop."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Executor
from typing import Generic, NamedTuple, TypeVar

from stream_nb.core.errors import StoreUnavailable, StreamNBError

Kind = TypeVar("Kind", bound=Hashable)
Question = TypeVar("Question")

MOST_SHARING = 64  # requests in one call
# Passes of the event loop: one sends the last answers, one reads their clients' next requests, one brings
# those here, and one sees them. Without them, the clients would settle into two groups of half the size.
_QUIET_PASSES = 4


class _Waiting(NamedTuple, Generic[Kind, Question]):
    kind: Kind
    question: Question
    answer: asyncio.Future[bytes]


class SharedCalls(Generic[Kind, Question]):
    """For one event loop. Each model has one call under way at most, on one of `threads`.

    `call` takes a model's name, a kind and questions of that kind, and returns an answer for each.
    A request never joins a call that has begun, whose read might lack a commit from before that request.
    """

    def __init__(
        self, call: Callable[[str, Kind, list[Question]], Sequence[bytes]], threads: Executor
    ) -> None:
        self._call, self._threads = call, threads
        self._lines: dict[str, list[_Waiting[Kind, Question]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()  # the loop itself holds a task only weakly

    def ask(self, model: str, kind: Kind, question: Question) -> asyncio.Future[bytes]:
        loop = asyncio.get_running_loop()
        if model not in self._lines:
            self._lines[model] = []
            self._tasks.add(task := loop.create_task(self._work_off(model)))
            task.add_done_callback(self._tasks.discard)
        answer: asyncio.Future[bytes] = loop.create_future()
        self._lines[model].append(_Waiting(kind, question, answer))
        return answer

    async def _work_off(self, model: str) -> None:
        line = self._lines[model]
        try:
            while line:
                await _while_growing(line)
                front, kind = line[:MOST_SHARING], line[0].kind
                line[:MOST_SHARING] = [one for one in front if one.kind != kind]
                await self._answer(model, [one for one in front if one.kind == kind])
        finally:
            del self._lines[model]

    async def _answer(self, model: str, group: list[_Waiting[Kind, Question]]) -> None:
        loop, questions = asyncio.get_running_loop(), [one.question for one in group]
        try:
            answers = await loop.run_in_executor(self._threads, self._call, model, group[0].kind, questions)
        except Exception as error:
            if isinstance(error, StoreUnavailable):
                # As in `RequestQueue`: those behind would each wait out a timeout of their own.
                group += self._lines[model]
                self._lines[model].clear()
            for one in group:
                if len(group) > 1 and not isinstance(error, StreamNBError):
                    await self._answer(model, [one])  # a fault that one request meets must not fail others
                elif not one.answer.cancelled():
                    one.answer.set_exception(error)
        else:
            for one, answer in zip(group, answers, strict=True):
                if not one.answer.cancelled():
                    one.answer.set_result(answer)


async def _while_growing(line: Sequence[object]) -> None:
    """Lets in the requests that have reached the server already. It never waits for one that has not."""
    quiet = 0
    while quiet < _QUIET_PASSES and len(line) < MOST_SHARING:
        before = len(line)
        await asyncio.sleep(0)
        quiet = quiet + 1 if len(line) == before else 0
