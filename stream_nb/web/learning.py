"""From a request's body to its commit. Small requests of new records that arrive together share one."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from starlette.concurrency import run_in_threadpool

from stream_nb.core.errors import StoreUnavailable, UnknownModel
from stream_nb.core.records import Giver, Tally
from stream_nb.engine.router import Router
from stream_nb.learning.outcome import NotAllNew, Outcome
from stream_nb.web import schemas
from stream_nb.web.body import Body
from stream_nb.web.service import Service
from stream_nb.web.sharing import SMALL_BYTES, SMALL_RECORDS, SharedCalls

_Lesson = tuple[Body, Giver]


class Learning:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._shared = SharedCalls(self._together, service.threads)

    async def tally(self, model: str, query: schemas.LearnQuery, raw: bytes, giver: Giver) -> schemas.Tally:
        body = self._service.body(raw) if len(raw) <= SMALL_BYTES else None
        if body and len(body.objects) <= SMALL_RECORDS:
            return await self._shared.ask(model, query, (body, giver))
        return await run_in_threadpool(
            lambda: self._alone(model, query, body or self._service.body(raw), giver)
        )

    def routed(
        self, query: schemas.LearnQuery, raw: bytes, giver: Giver, sees: Callable[[str], bool]
    ) -> schemas.Tally:
        body, router = self._service.body(raw), self._service.router
        assert isinstance(router, Router)
        lot = self._service.routed(body.objects, query)._replace(giver=giver, sees=sees)
        return _tally(router.learn(lot), body, may_skip=True)

    def _alone(self, model: str, query: schemas.LearnQuery, body: Body, giver: Giver) -> schemas.Tally:
        outcome, fields = self._service.learn(model, body.objects, query, giver)
        return _tally(outcome, body, fields.may_skip)

    def _together(
        self, model: str, query: schemas.LearnQuery, lessons: list[_Lesson]
    ) -> Sequence[schemas.Tally | Exception]:
        """A fault is given as an answer, since a record without an id must never be tried twice."""
        if len(lessons) > 1:
            try:
                with suppress(NotAllNew, UnknownModel), self._service.model(model) as served:
                    parts = [(body.objects, giver) for body, giver in lessons]
                    may_skip = served.learn(parts, query, only_new=True)[1].may_skip
                    return [_tally(Outcome(Tally(len(body.objects))), body, may_skip) for body, _ in lessons]
            except StoreUnavailable:
                raise
            except Exception as error:
                return [error] * len(lessons)
        answers: list[schemas.Tally | Exception] = []
        for lesson in lessons:
            try:
                answers.append(self._alone(model, query, *lesson))
            except StoreUnavailable as error:
                if not answers:
                    raise
                return answers + [error] * (len(lessons) - len(answers))
            except Exception as error:
                answers.append(error)
        return answers


def _tally(outcome: Outcome, body: Body, may_skip: bool) -> schemas.Tally:
    counts, errors = outcome.tally.to_dict(may_skip), body.errors(outcome.rejects, outcome.tally)
    return schemas.Tally(**counts, errors=errors, notices=outcome.notices())
