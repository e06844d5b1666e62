"""What FastAPI cannot infer for the OpenAPI document: routes read and write their JSON without its models."""

from typing import Any

import msgspec

from stream_nb.web import curation_schemas as curation
from stream_nb.web import review_schemas as review
from stream_nb.web import schemas
from stream_nb.web.query import FieldsQuery, TagQuery

ABOUT = (
    "Online Naive Bayes text classification. If the server has an API token, every route under `/v1` needs "
    "`Authorization: Bearer TOKEN`. A tag token opens only `/tag`. Bodies are JSON, sent as "
    "`Content-Type: application/json`. `NAME@candidate` and `NAME@previous` work where a model is only read."
)

_ERRORS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The request came from another site's page, or its token can only tag.",
    404: "There is no such model, or nothing was selected.",
    409: "The server's options contradict the model's settings, or its state does not allow this.",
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


def _parameters(query: type[msgspec.Struct]) -> list[dict[str, Any]]:
    properties = msgspec.json.schema(query)["$defs"][query.__name__]["properties"]
    return [
        {"name": name, "in": "query", "description": schema.pop("description"), "schema": schema}
        for name, schema in properties.items()
    ]


def _route(
    summary: str, result: dict[str, Any], errors: list[int], example: object = None, takes: str = "Record"
) -> dict[str, Any]:
    extra: dict[str, Any] = {"security": [{"token": []}]}
    if example is not None:
        body = ("One record or an array.", _one_or_many(takes)) if takes == "Record" else ("", _one(takes))
        extra["requestBody"] = _json(*body, example=example) | {"required": takes in ("Record", "Selectors")}
        errors = [*errors, 400, 409, 413, 415, 422]
    failures = {status: _json(_ERRORS[status], _one("Error")) for status in sorted([*errors, 401, 403, 503])}
    return {
        "summary": summary,
        "responses": {200: _json("Done.", result), **failures},
        "openapi_extra": extra,
    }


# People send examples as they are, so the id is one that no real record has.
_EXAMPLE_ID = "api-reference-example"
_TEXT = {"id": _EXAMPLE_ID, "text": "An example from the API reference"}
TAG = _route("Tag records", _one_or_many("Prediction"), [404], _TEXT)
TAG["openapi_extra"]["parameters"] = _parameters(TagQuery) + _parameters(FieldsQuery)
LEARN = _route("Learn records", _one("Tally"), [], _TEXT | {"label": "billing"})
LEARN["openapi_extra"]["parameters"] = _parameters(FieldsQuery)
MODELS = _route("List the models", _one("Models"), [])
INFO = _route("Describe a model", _one("Model"), [404, 422])
DRIFT = _route("Drift and live quality", _one("Drift"), [404, 422])
RESET = _route("Accept today's traffic as normal", _one("Reset"), [404, 422])
RECORDS = _route("List records", _one("Records"), [404, 409, 422])
RECORDS["openapi_extra"]["parameters"] = _parameters(curation.RecordsQuery)
_BOBS = {"where": {"agent": "bob"}, "since": "7d", "dry_run": True}
REVERT = _route("Take labels back", _one("Reverted"), [404], _BOBS, "Selectors")
ERASE = _route("Erase records", _one("Erased"), [404], {"id": [_EXAMPLE_ID], "dry_run": True}, "Selectors")
REBUILD = _route("Build the candidate", _one("Rebuilt"), [404], {"ngrams": 2}, "Rebuild")
COMPARE = _route("Compare two models", _one("Comparison"), [404], {}, "Compare")
PROMOTE = _route("Switch to the candidate", _one("Switched"), [404], {}, "Switch")
ROLLBACK = _route("Switch back to the previous model", _one("Switched"), [404], {}, "Switch")
SUGGEST = _route("Pick what to label", _one("Suggestions"), [404], {"limit": 10}, "Suggest")
AUDIT = _route("List doubtful labels", _one("Suspects"), [404, 409, 422])
AUDIT["openapi_extra"]["parameters"] = _parameters(review.AuditQuery)
SAMPLE = _route("Accuracy on the random sample", _one("Sampled"), [404, 409, 422])
READY: dict[str, Any] = {"summary": "Readiness", "responses": {503: {"description": "The store is down."}}}
for _changing in (LEARN, RESET, REVERT, ERASE, REBUILD, PROMOTE, ROLLBACK):
    _changing["openapi_extra"]["x-changes-model"] = True  # /docs warns before these are sent


def completed(document: dict[str, Any]) -> dict[str, Any]:
    types: list[type] = [schemas.Record, schemas.Prediction, schemas.Tally, schemas.Models]
    types += [schemas.Model, schemas.Drift, schemas.Reset, schemas.Error]
    types += [curation.Records, curation.Selectors, curation.Reverted, curation.Erased, curation.Rebuild]
    types += [curation.Rebuilt, curation.Compare, curation.Comparison, curation.Switch, curation.Switched]
    types += [review.Suggest, review.Suggestions, review.Suspects, review.Sampled]
    _, generated = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemes = {"token": {"type": "http", "scheme": "bearer"}}
    return document | {"components": {"schemas": generated, "securitySchemes": schemes}}
