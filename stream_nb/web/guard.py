"""Who may ask: the bearer tokens, and the checks that keep other sites' pages out."""

import ipaddress
import re
from functools import lru_cache

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stream_nb.core.errors import StreamNBError
from stream_nb.web.access import Access
from stream_nb.web.replies import Refusal

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_REPLY_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


def is_loopback(host: str) -> bool:
    """Judged without a DNS lookup, whose answer another site could change.

    >>> [is_loopback(host) for host in ("localhost", "[::1]", "127.0.0.2", "0.0.0.0", "localhost.test")]
    [True, True, True, False, False]
    """
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """Runs before routing, so that no body is read for a refused request. It sets `holder` in the scope."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_REPLY_HEADERS]
            await send(message)

        try:
            refusal = await self._refusal(scope)
            answer = refusal.response() if refusal else self._app
        except StreamNBError as error:
            # Anyone may read this, so it does not say where the store is.
            detail = str(error) if self._access.is_open else "The store is not answering."
            answer = Refusal(503, "store_unavailable", detail).response()
        await answer(scope, receive, send_with_headers)

    async def _refusal(self, scope: Scope) -> Refusal | None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        given = given.strip() if scheme.lower() == b"bearer" else b""
        if scope["path"] == "/metrics":
            scope["holder"] = await self._access.for_metrics(given)
        elif scope["path"].startswith("/v1/"):
            scope["holder"] = await self._access.holder(given)
            if not scope["holder"]:
                detail = "Send a token of this server as `Authorization: Bearer TOKEN`."
                return Refusal(401, "unauthorized", detail, "Authorization")
        # A page can point its own name at 127.0.0.1, but it cannot change the name that it sends.
        if self._access.is_open and not _names_loopback(headers.get(b"host", b"localhost")):
            detail = "Without --api-token, only localhost and loopback addresses are served as Host."
            return Refusal(403, "foreign_host", detail, "Host")
        if scope["method"] not in ("GET", "HEAD") and _cross_site(headers):
            return Refusal(403, "cross_site", "Another site's page may not post here.", "Origin")
        return None


@lru_cache(maxsize=16)
def _names_loopback(host_header: bytes) -> bool:
    return is_loopback(re.sub(r":\d+$", "", host_header.decode("latin-1")))


def _cross_site(headers: dict[bytes, bytes]) -> bool:
    # The browser's own verdict comes first, as it stays right behind a proxy that rewrites Host.
    if b"sec-fetch-site" in headers:
        return headers[b"sec-fetch-site"] not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2].lower() != headers.get(b"host", b"").lower()
