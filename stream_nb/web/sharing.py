"""Making one call for the small requests that arrive together."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Generic, NamedTuple, TypeVar

from stream_nb.core.errors import StoreUnavailable, StreamNBError

SMALL_BYTES = 16 * 2**10  # decoding so much holds up the event loop for a few milliseconds at worst
SMALL_RECORDS = 8  # so that a full shared call is about one step of a model with 1,000 classes
MOST_SHARING = 64  # requests in one call
# Passes of the event loop: one sends the last answers, one reads their clients' next requests, one brings
# those here, and one sees them. Without them, the clients would settle into two groups of half the size.
_QUIET_PASSES = 4

_Query = TypeVar("_Query")
_Body = TypeVar("_Body")
_Answer = TypeVar("_Answer")


class _Waiting(NamedTuple, Generic[_Query, _Body, _Answer]):
    query: _Query
    body: _Body
    answer: asyncio.Future[_Answer]


class SharedCalls(Generic[_Query, _Body, _Answer]):
    """Small requests that arrive together share one call, and so one step in the store and one thread hop.

    For one event loop. Each model has one call under way at most, which answers bodies with the same query.
    A request never joins a call that has begun, whose read might lack a commit from before that request.
    A call may give an error in place of one request's answer.
    """

    def __init__(
        self, call: Callable[[str, _Query, list[_Body]], Sequence[_Answer | Exception]], threads: Executor
    ) -> None:
        self._call, self._threads = call, threads
        self._lines: dict[str, list[_Waiting[_Query, _Body, _Answer]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()  # the loop itself holds a task only weakly

    def ask(self, model: str, query: _Query, body: _Body) -> asyncio.Future[_Answer]:
        loop = asyncio.get_running_loop()
        if model not in self._lines:
            self._lines[model] = []
            self._tasks.add(task := loop.create_task(self._work_off(model)))
            task.add_done_callback(self._tasks.discard)
        answer: asyncio.Future[_Answer] = loop.create_future()
        self._lines[model].append(_Waiting(query, body, answer))
        return answer

    async def _work_off(self, model: str) -> None:
        line = self._lines[model]
        try:
            while line:
                await _while_growing(line)
                front, query = line[:MOST_SHARING], line[0].query
                line[:MOST_SHARING] = [one for one in front if one.query != query]
                await self._answer(model, [one for one in front if one.query == query])
        finally:
            del self._lines[model]

    async def _answer(self, model: str, group: list[_Waiting[_Query, _Body, _Answer]]) -> None:
        loop, bodies = asyncio.get_running_loop(), [one.body for one in group]
        try:
            answers = await loop.run_in_executor(self._threads, self._call, model, group[0].query, bodies)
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
                if one.answer.cancelled():
                    continue
                if isinstance(answer, Exception):
                    one.answer.set_exception(answer)
                else:
                    one.answer.set_result(answer)


async def _while_growing(line: Sequence[object]) -> None:
    """Lets in the requests that have reached the server already. It never waits for one that has not."""
    quiet = 0
    while quiet < _QUIET_PASSES and len(line) < MOST_SHARING:
        before = len(line)
        await asyncio.sleep(0)
        quiet = quiet + 1 if len(line) == before else 0
