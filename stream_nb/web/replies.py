"""JSON replies, and the status that each error gets."""

from collections.abc import Mapping
from typing import Any

import msgspec
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from stream_nb.core.errors import (
    InvalidRecord,
    InvalidSetting,
    NothingSelected,
    SettingsMismatch,
    StoreFull,
    StoreUnavailable,
    StreamNBError,
    UnknownModel,
    WrongValue,
    flag,
    keyword,
)
from stream_nb.core.settings import INPUT_OPTIONS

JSON = "application/json"

# The first that fits.
_STATUSES: list[tuple[type[Exception], int, str]] = [
    (UnknownModel, 404, "unknown_model"),
    (NothingSelected, 404, "nothing_selected"),
    (SettingsMismatch, 409, "settings_mismatch"),
    (InvalidSetting, 422, "invalid_setting"),
    (StoreFull, 503, "store_full"),
    (StoreUnavailable, 503, "store_unavailable"),
    (Exception, 500, "failed"),
]
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Refusal(StreamNBError):
    """Answer with this status. `extra` joins the reply."""

    def __init__(self, status: int, reason: str, detail: str, field: str | None = None, **extra: Any) -> None:
        super().__init__(detail)
        self.status = status
        self.body = {"detail": detail, "reason": reason, "field": field, **extra}

    @classmethod
    def of(cls, error: InvalidRecord, **extra: Any) -> "Refusal":
        status = {"invalid_json": 400, "max_record_bytes": 413}.get(error.reason, 422)
        return cls(status, error.reason, error.detail(server_option), error.field, **extra)

    def response(self, headers: Mapping[str, str] | None = None) -> Response:
        return reply(self.body, self.status, headers or _HEADERS.get(self.status))


def server_option(option: str) -> str | None:
    """The wording of HTTP: the flags of `serve`, whose records use the standard field names."""
    return None if option in INPUT_OPTIONS else flag(option)


def reply(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(body), status, headers, JSON)


async def error_reply(request: Request, error: Exception) -> Response:
    """Give every error one shape, the framework's own included."""
    if isinstance(error, Refusal):
        return error.response()
    if isinstance(error, WrongValue):
        return Refusal(422, "invalid_parameter", error.detail(keyword), error.option).response()
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        field = str(first["loc"][-1])
        return Refusal(422, "invalid_parameter", f"{field}: {first['msg']}.", field).response()
    if isinstance(error, HTTPException):
        detail = f"{error.detail}. The routes are listed at /docs."
        return Refusal(error.status_code, "unknown_route", detail).response(error.headers)
    status, reason = next((status, reason) for kind, status, reason in _STATUSES if isinstance(error, kind))
    return Refusal(status, reason, str(error)).response()
