"""Every route of the API. The handlers' docstrings are its reference.

A handler takes the `Call`, and the struct that the request was read into. A plain function runs in a thread.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.responses import PlainTextResponse, Response

from stream_nb.core.errors import InvalidSetting, StreamNBError, WrongValue
from stream_nb.core.records import Giver
from stream_nb.core.settings import FEATURE_OPTIONS, Choices
from stream_nb.engine.attention import needing_attention
from stream_nb.engine.engine import Engine
from stream_nb.evaluation import compare as comparing
from stream_nb.evaluation.runs import Case
from stream_nb.formats.parsing import RecordParser
from stream_nb.lifecycle import logbook
from stream_nb.lifecycle.selection import Selection
from stream_nb.lifecycle.tenants import models_in
from stream_nb.lifecycle.tokens import Holder, Tokens
from stream_nb.model.creation import stop_word_languages
from stream_nb.monitoring import CONTENT_TYPE
from stream_nb.review.suggest import Wanted
from stream_nb.web import schemas
from stream_nb.web.learning import Learning
from stream_nb.web.replies import Refusal, reply
from stream_nb.web.routing import Route, require
from stream_nb.web.schemas import Prediction, given_in
from stream_nb.web.service import Service
from stream_nb.web.tagging import Tagging

ROUTES: list[Route] = []

# People send examples as they are, so the id is one that no real record has.
_EXAMPLE = {"id": "api-reference-example", "text": "An example from the API reference"}
_LESSON = _EXAMPLE | {"label": "billing"}
_BOBS = {"where": {"agent": "bob"}, "since": "7d", "dry_run": True}
_TARGET, _NEW_TOKEN = {"target_precision": "0.95"}, {"name": "example", "role": "admin"}
_BY_ID = {"id": [_EXAMPLE["id"]], "dry_run": True}

_CHECKED = 200  # models in one request for those that need attention

_Handler = TypeVar("_Handler", bound=Callable[..., Any])


@dataclass
class Call:
    """`model` is the name in the path, and `records` the body of a route that takes records."""

    service: Service
    tagging: Tagging
    learning: Learning
    model: str
    records: bytes
    holder: Holder
    name: str | None  # the token's, or else the one that the request gives

    @property
    def by(self) -> str:
        """For the log. No token's name has a colon."""
        return self.name or "http:unnamed"

    def giver(self, asked: schemas.LearnQuery) -> Giver:
        return Giver(self.name, self.holder.may("admin"), asked.seen_at, asked.keep)

    def own_model(self) -> "Call":
        """For a route without a model, on a server that routes nothing."""
        require(self.holder, self.service.store.model)
        return replace(self, model=self.service.store.model)

    def visible(self, asked: schemas.ModelsQuery) -> list[str]:
        names = models_in(self.service.store, asked.pattern)
        return [name for name in names if name > asked.after and self.holder.sees(name)]

    @property
    def engine(self) -> Engine:
        with self.service.model(self.model) as served:
            # Having seen this generation, the engine follows a switch whatever the server's options are.
            served.engine.current(fresh=True)
            return served.engine


def _route(method: str, path: str, *declared: Any, **more: Any) -> Callable[[_Handler], _Handler]:
    """Takes the other fields of a `Route`. A path without a leading slash is under a model's."""
    path = path if path.startswith("/") else f"/v1/models/{{model}}/{path}".removesuffix("/")

    def declare(handler: _Handler) -> _Handler:
        ROUTES.append(Route(handler, method, path, *declared, **more))
        return handler

    return declare


@_route("POST", "tag", "tag", "Tag records", Prediction | list[Prediction], _EXAMPLE, records=True)
async def tag(call: Call, asked: schemas.TagQuery) -> Response:
    """One record gives one prediction, and an array gives an array in the same order.

    A bad record among good ones has the status `rejected`, and its `error`. A whole mail can be sent as
    `message/rfc822`.
    """
    return await call.tagging.reply(call.model, asked, call.records)


@_route("POST", "learn", "review", "Learn records", schemas.Tally, _LESSON, records=True, changes=True)
async def learn(call: Call, asked: schemas.LearnQuery) -> Response:
    """Learns, corrects or retracts one record or an array, and creates the model if needed.

    The reply comes after the commit. Bad records among good ones are listed in `errors`, and the rest
    are learned. Give records an `id`, and a request is safe to send again. A whole mail can be sent as
    `message/rfc822`, with its `label` in the query.
    """
    return reply(await call.learning.tally(call.model, asked, call.records, call.giver(asked)))


@_route(
    "POST",
    "/v1/tag",
    "tag",
    "Tag records of any tenant",
    Prediction | list[Prediction],
    _EXAMPLE,
    records=True,
)
async def tag_routed(call: Call, asked: schemas.TagQuery) -> Response:
    """As for one model, but the server's `--model` picks each record's own.

    A tenant without a model gets the status `untrained`. With targets, an answer has only `id`, `model`,
    `status` and `targets`.
    """
    if not call.service.router:
        return await tag(call.own_model(), asked)
    return await run_in_threadpool(call.tagging.routed, asked, call.records, call.holder.sees)


@_route(
    "POST",
    "/v1/learn",
    "review",
    "Learn records of any tenant",
    schemas.Tally,
    _LESSON,
    records=True,
    changes=True,
)
async def learn_routed(call: Call, asked: schemas.LearnQuery) -> Response:
    """As for one model, but the server's `--model` picks each record's own.

    With targets, the reply counts each answer.
    """
    if not call.service.router:
        return await learn(call.own_model(), asked)
    giver, sees = call.giver(asked), call.holder.sees
    return reply(await run_in_threadpool(call.learning.routed, asked, call.records, giver, sees))


@_route("GET", "/v1/models", "review", "List the models", schemas.Models)
def models(call: Call, asked: schemas.ModelsQuery) -> object:
    """Every model in the store that the token covers, or those that a pattern matches."""
    names, own = call.visible(asked), call.service.store.model
    first = next(iter(names), "default") if call.service.router or not call.holder.sees(own) else own
    if asked.limit is schemas.ABSENT:
        return schemas.Models(names, first)
    return schemas.Models(names[: asked.limit], first, len(names))


@_route("GET", "/v1/attention", "review", "List the models in trouble", schemas.Attention, job="scan")
def attention(call: Call, asked: schemas.ModelsQuery) -> object:
    """Those with drift, a broken promise, or 500 messages that wait for a label."""
    some = (names := call.visible(asked))[: min(asked.limit or _CHECKED, _CHECKED)]
    following = some[-1] if len(names) > len(some) else None
    return schemas.Attention(needing_attention(call.service.store, some), len(some), following)


@_route("DELETE", "", "admin", "Delete a model or a tenant", schemas.Dropped, job="deletion", changes=True)
def drop(call: Call) -> object:
    """As `stream-nb drop --forever`. A tenant's name deletes all its targets. This cannot be undone."""
    return call.service.drop(call.model, call.holder, call.by)


@_route("GET", "", "review", "Describe a model", schemas.Model)
def info(call: Call, asked: schemas.InfoQuery) -> object:
    """What `stream-nb info --json` prints."""
    with call.service.model(call.model) as served:
        return served.engine.describe(asked.top)


@_route("GET", "drift", "review", "Drift and live quality", schemas.Drift)
def drift(call: Call) -> object:
    """The three drift tests with their causes, and live quality, over all of the model's processes."""
    with call.service.model(call.model) as served:
        return served.monitor.report()


@_route("POST", "reset-baseline", "admin", "Accept today's traffic as normal", schemas.Reset, changes=True)
def reset(call: Call) -> object:
    """Ends the drift alarms, and takes a new reference from the traffic that follows."""
    with call.service.model(call.model) as served:
        served.monitor.sync()
        return schemas.Reset(served.engine.reset_baseline())


@_route("GET", "records", "review", "List records", schemas.Records, job="scan")
def records(call: Call, asked: schemas.RecordsQuery) -> object:
    """What was learned, or what waits for a label, newest first. Every given selector must hold."""
    selection = Selection.of(given_in(asked))
    found = list(call.engine.records(selection, asked.awaiting, asked.limit + 1))
    listed = {"records": found[: asked.limit], "more": len(found) > asked.limit}
    if not asked.count:
        return listed
    every = call.engine.records(selection, asked.awaiting) if listed["more"] else found
    return listed | {"total": sum(1 for _ in every)}


@_route("POST", "revert", "review", "Take labels back", schemas.Reverted, _BOBS, job="scan", changes=True)
def revert(call: Call, asked: schemas.Selectors) -> object:
    """Each id returns to its latest other label, or is retracted. A reviewer reaches only their own."""
    selectors = given_in(asked)
    if not call.holder.may("admin"):
        Selection.of(selectors).check("revert", call.engine.store, None)
        if selectors.setdefault("by", call.name) != call.name:
            raise Refusal(403, "not_allowed", "Only an admin can take back another person's labels.", "by")
    return call.engine.revert(Selection.of(selectors), asked.dry_run, by=call.by)


@_route("POST", "erase", "admin", "Erase records", schemas.Erased, _BY_ID, job="scan", changes=True)
def erase(call: Call, asked: schemas.Selectors) -> object:
    """Unlearns the records, and removes their content from the store. This cannot be undone."""
    require(call.holder, *(engine := call.engine).family)
    return engine.erase(Selection.of(given_in(asked)), asked.dry_run, by=call.by)


@_route(
    "POST",
    "rebuild",
    "admin",
    "Build the candidate",
    schemas.Rebuilt,
    {"ngrams": 2},
    job="rebuild",
    changes=True,
)
def rebuild(call: Call, asked: schemas.Rebuild) -> object:
    """Learns the ledger's records anew, as `NAME@candidate`. The reply comes when that is whole."""
    features = Choices.of(given_in(asked), FEATURE_OPTIONS)
    # A client must not make the server read a file, or fetch and run a model.
    elsewhere, words = "with 'stream-nb rebuild' on the command line", features.values.stop_words
    if features.values.embeddings is not None:
        raise WrongValue("embeddings", f"only off over HTTP. Name a sentence model {elsewhere}")
    if words is not None and words.lower() not in stop_word_languages():
        raise WrongValue("stop_words", f"off or a language, such as english. Name a file {elsewhere}")
    return call.engine.rebuild(features, asked.balance or None, asked.partial)


@_route("POST", "compare", "admin", "Compare two models", schemas.Comparison, {}, job="fit")
def compare(call: Call, asked: schemas.Compare) -> object:
    """The model against its candidate, or against another model. It changes nothing."""
    engine = call.engine
    require(call.holder, other := given_in(asked).get("other", f"{engine.store.name}@candidate"))
    rival = engine.sibling(other)
    compared = partial(comparing.compare, engine.store, rival.store, options=call.service.options.model)
    if not asked.records:
        return compared(None)
    body = call.service.body(bytes(asked.records))
    parser = RecordParser(engine.fields.with_those_of(rival.fields), engine.options.limits)
    items = parser.parse_many(body.objects)
    cases, rejects = (Case(item, at) for at, item in enumerate(items)), items.rejects()
    try:
        found = compared(cases, reject=lambda case, why: rejects.append((case.line, why)))
    finally:  # if all were rejected, the reasons say more than that there was nothing to compare on
        errors = body.errors(sorted(rejects, key=lambda reject: reject[0]))
    return found | ({"errors": errors} if errors else {})


@_route("POST", "promote", "admin", "Use the candidate", schemas.Switched, {}, job="promotion", changes=True)
def promote(call: Call, asked: schemas.Switch) -> object:
    """The candidate catches up and becomes the model. The model becomes `NAME@previous`."""
    return call.engine.promote(asked.partial, by=call.by)


@_route("POST", "rollback", "admin", "Undo a promotion", schemas.Switched, {}, job="rollback", changes=True)
def rollback(call: Call, asked: schemas.Switch) -> object:
    """The previous model catches up and returns. The model becomes `NAME@candidate`."""
    return call.engine.rollback(asked.partial, by=call.by)


@_route("POST", "suggest", "review", "Pick what to label", schemas.Suggestions, {"limit": 10}, job="scan")
def suggest(call: Call, asked: schemas.Suggest) -> object:
    """The awaiting messages that are most worth a label, with a share that is drawn at random."""
    wanted = Wanted(asked.limit, asked.random_share)
    return call.engine.suggest_awaiting(wanted, asked.reviewer or None, asked.release)._asdict()


@_route("GET", "audit", "review", "List doubtful labels", schemas.Suspects, job="fit")
def audit(call: Call, asked: schemas.AuditQuery) -> object:
    """The labels that are probably wrong. It reads the whole ledger, and changes nothing."""
    return call.engine.audit(asked.limit)._asdict()


@_route("GET", "sample", "review", "Accuracy on the random sample", schemas.Sampled, job="scan")
def sample(call: Call) -> object:
    """Live accuracy and precision, from the labels on the messages that `suggest` drew at random."""
    return call.engine.sample()


@_route("POST", "configure", "admin", "Change settings", schemas.Model, _TARGET, job="fit", changes=True)
def configure(call: Call, asked: schemas.Configure) -> object:
    """Changes the stored feedback and scoring settings, for every process."""
    if not (choices := Choices.of(given_in(asked))).names:
        raise InvalidSetting("Give a setting to change, such as target_precision.")
    engine = Engine(call.engine.store)  # the server's own options stay in force for its own engine
    engine.configure(choices, call.by)
    engine.finish()
    return engine.describe()


@_route("GET", "people", "admin", "Count each person's labels", schemas.People, job="scan")
def people(call: Call) -> object:
    """The busiest first. A person counts once for each record."""
    return schemas.People(call.engine.people())


@_route("GET", "log", "admin", "Who changed the model", schemas.Log)
def log(call: Call) -> object:
    """Erasing, reverting, switching, configuring and dropping. The log outlives its model."""
    return schemas.Log(logbook.read(call.service.store.sibling(call.model)))


@_route("GET", "/v1/me", "tag", "Describe the token", schemas.Me)
async def me(call: Call) -> Response:
    """Its name, role and models. On an open server, everyone is an admin."""
    return reply(schemas.Me(call.holder.name, call.holder.role, list(call.holder.models)))


def _tokens(call: Call) -> Tokens:
    if not call.holder.sees_all:
        raise Refusal(403, "not_allowed", "Only an admin of all models can manage tokens.", "Authorization")
    return Tokens(call.service.store)


@_route("GET", "/v1/tokens", "admin", "List the named tokens", schemas.TokenList)
def tokens(call: Call) -> object:
    """For an admin of all models."""
    return schemas.TokenList(_tokens(call).list())


@_route("POST", "/v1/tokens", "admin", "Make a token", schemas.Token, _NEW_TOKEN, changes=True)
def create_token(call: Call, asked: schemas.NewToken) -> object:
    """For an admin of all models. From the first one on, every server on this store needs a token."""
    return _tokens(call).create(asked.name, asked.role, asked.models)


@_route("POST", "/v1/tokens/revoke", "admin", "End a token", schemas.Token, {"name": "example"}, changes=True)
def revoke_token(call: Call, asked: schemas.Named) -> object:
    """For an admin of all models. It ends on every server within five seconds."""
    return _tokens(call).revoke(asked.name)


# These three stay off the other routes' threads, all of which a silent store may be holding.
@_route("GET", "/healthz", None, "Liveness")
async def healthz(call: Call) -> Response:
    """The process is answering."""
    return PlainTextResponse("ok\n")


@_route("GET", "/readyz", None, "Readiness")
async def readyz(call: Call) -> Response:
    """The store is answering, or else the status is 503. No model need exist."""
    try:
        await asyncio.to_thread(call.service.store.ping)
    except StreamNBError:
        # Anyone may read this, so it does not say where the store is.
        return PlainTextResponse("The store is not answering.\n", 503)
    return PlainTextResponse("ok\n")


@_route("GET", "/metrics", None, "Metrics")
async def metrics(call: Call) -> Response:
    """Prometheus metrics for each model that this process has served.

    Once the store has named tokens, a scrape gets only the models that its token covers.
    """
    sees = None if call.holder.sees_all else call.holder.sees
    return Response(await asyncio.to_thread(call.service.monitoring.render, sees), media_type=CONTENT_TYPE)
