"""What FastAPI cannot infer for the OpenAPI document: routes read and write their JSON without its models."""

from typing import Any

import msgspec

from stream_nb.web import schemas
from stream_nb.web.query import TagQuery

ABOUT = (
    "Online Naive Bayes text classification. If the server has an API token, every route under `/v1` needs "
    "`Authorization: Bearer TOKEN`. Bodies are JSON, sent as `Content-Type: application/json`."
)

_ERRORS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The request came from another site's page.",
    404: "There is no such model.",
    409: "The server's options contradict the model's settings.",
    413: "The request or its only record is too large.",
    415: "`Content-Type` is not `application/json`.",
    422: "A parameter is wrong, or every record was rejected.",
    503: "The store is unreachable or full. Try again.",
}


def _one(name: str) -> dict[str, Any]:
    return {"$ref": f"#/components/schemas/{name}"}


def _one_or_many(name: str) -> dict[str, Any]:
    return {"anyOf": [_one(name), {"type": "array", "items": _one(name)}]}


def _json(description: str, schema: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema, **more}}}


def _route(summary: str, result: dict[str, Any], errors: list[int], example: object = None) -> dict[str, Any]:
    extra: dict[str, Any] = {"security": [{"token": []}]}
    if example:
        extra["requestBody"] = _json("One record or an array.", _one_or_many("Record"), example=example)
        extra["requestBody"]["required"] = True
        errors = [*errors, 400, 403, 409, 413, 415, 422]
    failures = {status: _json(_ERRORS[status], _one("Error")) for status in sorted([*errors, 401, 503])}
    return {
        "summary": summary,
        "responses": {200: _json("Done.", result), **failures},
        "openapi_extra": extra,
    }


_TEXT = {"id": "t-1", "text": "My card was charged twice"}
TAG = _route("Tag records", _one_or_many("Prediction"), [404], _TEXT)
TAG["openapi_extra"]["parameters"] = TagQuery.parameters()
LEARN = _route("Learn records", _one("Tally"), [], _TEXT | {"label": "billing"})
MODELS = _route("List the models", _one("Models"), [])
INFO = _route("Describe a model", _one("Model"), [404, 422])
DRIFT = _route("Drift and live quality", _one("Drift"), [404, 422])
RESET = _route("Accept today's traffic as normal", _one("Reset"), [403, 404, 422])
READY: dict[str, Any] = {"summary": "Readiness", "responses": {503: {"description": "The store is down."}}}


def completed(document: dict[str, Any]) -> dict[str, Any]:
    types = [schemas.Record, schemas.Prediction, schemas.Tally, schemas.Models]
    types += [schemas.Model, schemas.Drift, schemas.Reset, schemas.Error]
    _, generated = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemes = {"token": {"type": "http", "scheme": "bearer"}}
    return document | {"components": {"schemas": generated, "securitySchemes": schemes}}
