"""JSON replies, and the status that each error gets."""

import logging
from collections.abc import Mapping
from typing import Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from stream_nb.core import errors
from stream_nb.core.settings import INPUT_OPTIONS

JSON = "application/json"
ERRORS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The request came from another site's page, or its token lacks the role or the model.",
    404: "There is no such model, or nothing was selected.",
    409: "The server's options contradict the model's settings, or its state does not allow this.",
    413: "The request or its only record is too large.",
    415: "`Content-Type` is not `application/json`.",
    422: "A parameter is wrong, or every record was rejected.",
    503: "The store is unreachable or full. Try again.",
}

# The first that fits.
_STATUSES: list[tuple[type[Exception], int, str]] = [
    (errors.UnknownModel, 404, "unknown_model"),
    (errors.NothingSelected, 404, "nothing_selected"),
    (errors.SettingsMismatch, 409, "settings_mismatch"),
    (errors.InvalidSetting, 422, "invalid_setting"),
    (errors.StoreFull, 503, "store_full"),
    (errors.StoreUnavailable, 503, "store_unavailable"),
    (errors.StreamNBError, 500, "failed"),
]
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}

log = logging.getLogger(__name__)


class Refusal(errors.StreamNBError):
    """Answer with this status. `extra` joins the reply."""

    def __init__(self, status: int, reason: str, detail: str, field: str | None = None, **extra: Any) -> None:
        super().__init__(detail)
        self.status = status
        self.body = {"detail": detail, "reason": reason, "field": field, **extra}

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        return reply(self.body, self.status, headers or _HEADERS.get(self.status))


def server_option(option: str) -> str | None:
    """The wording of HTTP: the flags of `serve`, whose records use the standard field names."""
    return None if option in INPUT_OPTIONS else errors.flag(option)


def reply(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(body), status, headers, JSON)


async def error_reply(request: Request, error: Exception) -> Response:
    """Give every error one shape, the framework's own included."""
    if isinstance(error, Refusal):
        return error.response()
    if isinstance(error, errors.WrongValue):
        return Refusal(422, "invalid_parameter", error.detail(errors.keyword), error.option).response()
    if isinstance(error, HTTPException):
        detail = f"{error.detail}. The routes are listed at /docs."
        return Refusal(error.status_code, "unknown_route", detail).response(error.headers)
    for kind, status, reason in _STATUSES:
        if isinstance(error, kind):
            return Refusal(status, reason, str(error)).response()
    # Only the log has the text of an unexpected error, which may be private.
    log.error("A request for %r failed.", request.scope["path"], exc_info=error)
    return Refusal(500, "failed", "The server failed. Its log has the cause.").response()
