"""How a route is declared. Reading its requests and describing it in OpenAPI both follow from that."""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, get_type_hints

import msgspec
from starlette.datastructures import QueryParams
from starlette.requests import Request

from stream_nb.core.errors import WrongValue, shown
from stream_nb.lifecycle.tokens import Holder, Role
from stream_nb.web.body import MAIL, decode, receive
from stream_nb.web.replies import ERRORS, JSON, Refusal
from stream_nb.web.schemas import REFERENCE, Error, Record

_ABOUT = (
    "Online Naive Bayes text classification. If the server has any token, every route under `/v1` needs "
    "`Authorization: Bearer TOKEN`, of at least that route's role. Bodies are JSON, sent as "
    "`Content-Type: application/json`. `NAME@candidate` and `NAME@previous` work where a model is only read."
)


@dataclass(frozen=True)
class Route:
    """The handler's docstring describes the route, and its parameter `asked` has the type of a request.

    That struct is read from the query of a GET and from the body of a POST, unless the body is `records`.
    `gives` is the type of a reply, and `example` is a body for the API reference. A route that is a `job`
    takes long, and one that `changes` its model says so in the reference. `needs` is the least role that may
    ask, and only a route outside /v1 has none.
    """

    handler: Callable[..., Any]
    method: str
    path: str
    needs: Role | None
    summary: str
    gives: Any = None
    example: object = None
    records: bool = False
    job: Literal["scan", "fit", "rebuild", "promotion", "rollback", "deletion"] | None = None
    changes: bool = False

    @cached_property
    def takes(self) -> Any:
        return get_type_hints(self.handler).get("asked")

    @cached_property
    def takes_query(self) -> bool:
        return bool(self.takes) and (self.records or self.method == "GET")

    def check(self, holder: Holder, model: str) -> None:
        """Before the body is read."""
        if self.needs and not holder.may(self.needs):
            if holder.role == "tag":
                raise Refusal(403, "tag_only", "This token can only tag.", "Authorization")
            raise Refusal(403, "not_allowed", "Only an admin's token can do this.", "Authorization")
        if "{model}" in self.path:
            require(holder, model)

    async def parse(self, request: Request, max_bytes: int) -> tuple[Any, bytes]:
        """The struct that the route takes, if any, and the body if that holds records."""
        query = request.scope["query_string"]
        if self.records:
            return _recent_query(self.takes, query), await receive(request, max_bytes, takes_mail=True)
        if not self.takes or self.takes_query:
            return self.takes and _read_query(self.takes, query), b""
        # Passing over `?dry_run=true` would erase what the client only wanted to count.
        if name := next(iter(request.query_params), None):
            detail = f"This route takes no query parameters. Send {shown(name)} in the JSON body."
            raise Refusal(422, "invalid_parameter", detail, name)
        has_body = int(request.headers.get("content-length", 0)) or "transfer-encoding" in request.headers
        raw = await receive(request, max_bytes) if has_body else b""
        try:
            return decode(raw or b"{}", self.takes), b""
        except msgspec.ValidationError as error:
            raise _refusal(self.takes, error) from None


def require(holder: Holder, *models: str) -> None:
    """The answer is the same whether a foreign model exists or not."""
    if not all(map(holder.sees, models)):
        detail = f"This token covers only the models {', '.join(holder.models)}."
        raise Refusal(403, "foreign_model", detail, "Authorization")


@lru_cache
def _properties(kind: type[msgspec.Struct]) -> dict[str, dict[str, Any]]:
    return dict(msgspec.json.schema(kind)["$defs"][kind.__name__]["properties"])


def _read_query(kind: type[msgspec.Struct], query: bytes) -> msgspec.Struct:
    given, values = QueryParams(query), dict[str, object]()
    for name in given:
        is_repeatable = _properties(kind).get(name, {}).get("type") == "array"
        if len(given.getlist(name)) > 1 and not is_repeatable and _is_strict(kind):
            raise Refusal(422, "invalid_parameter", f"{shown(name)} can be given only once.", name)
        values[name] = given.getlist(name) if is_repeatable else given[name]
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise _refusal(kind, error) from None


_recent_query = lru_cache(maxsize=64)(_read_query)  # clients that send records repeat the same few


def _is_strict(kind: type[msgspec.Struct]) -> bool:
    return kind.__struct_config__.forbid_unknown_fields


def _refusal(kind: type[msgspec.Struct], error: msgspec.ValidationError) -> Exception:
    found = re.search(r"unknown field `(.*)`$|at `\$\.(\w+)", str(error))
    name = found and (found[1] or found[2])
    if name and not _is_strict(kind):  # its other keys are texts, switches and numbers with a title
        return WrongValue(name, _properties(kind)[name].get("title", "true or false"))
    detail = f"{str(error)[:200]}. This route takes {', '.join(kind.__struct_encode_fields__)}."
    return Refusal(422, "invalid_parameter", detail, name)


def openapi(routes: Iterable[Route], version: str, model: str) -> dict[str, Any]:
    """The OpenAPI document. `model` is the name that its examples use."""
    paths, components = dict[str, dict[str, Any]](), dict[str, Any]()

    def content(kind: Any, description: str, **more: object) -> dict[str, Any]:
        (schema,), used = msgspec.json.schema_components([kind], ref_template=REFERENCE)
        components.update(used)
        return {"description": description, "content": {JSON: {"schema": schema, **more}}}

    for route in routes:
        operation: dict[str, Any] = {
            "operationId": route.handler.__name__,
            "summary": route.summary,
            "description": inspect.getdoc(route.handler),
            "parameters": [],
            "responses": {200: content(route.gives, "Done.") if route.gives else {"description": "Text."}},
            "x-changes-model": route.changes,
            "x-role": route.needs,
        }
        statuses = []
        if route.path.startswith("/v1/"):
            operation["security"] = [{"token": []}]
            statuses += [401, 403, 503]
        if "{model}" in route.path:
            name = {"type": "string", "examples": [model], "description": "The model's name."}
            operation["parameters"].append(_parameter("model", "path", name))
            statuses += [404, 409, 422]
        if route.takes_query:
            operation["parameters"] += [
                _parameter(n, "query", s) for n, s in _properties(route.takes).items()
            ]
        if route.example is not None:
            body = content(Record | list[Record] if route.records else route.takes, "", example=route.example)
            body["content"] |= {MAIL: {"schema": {"type": "string"}}} if route.records else {}
            operation["requestBody"] = body | {"required": route.records}
            statuses += [400, 413, 415]
        operation["responses"] |= {status: content(Error, ERRORS[status]) for status in sorted(statuses)}
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "stream-nb", "version": version, "description": _ABOUT},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _parameter(name: str, place: str, schema: dict[str, Any]) -> dict[str, Any]:
    about = schema["description"]
    return {"name": name, "in": place, "required": place == "path", "description": about, "schema": schema}
