"""Who may ask: the bearer tokens, and the checks that keep other sites' pages out."""

import hmac
import ipaddress
import re
from functools import lru_cache

from starlette.types import ASGIApp, Message, Receive, Scope, Send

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
_TAG_ROUTE = re.compile(r"POST /v1(/models/[^/]+)?/tag")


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
    """Runs before routing, so that no body is read for a refused request and no route can forget a check."""

    def __init__(self, app: ASGIApp, token: str | None, tag_token: str | None = None) -> None:
        self._app = app
        self._token = token.encode() if token else None
        self._tag_token = tag_token.encode() if tag_token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_REPLY_HEADERS]
            await send(message)

        refusal = self._refusal(scope)
        await (refusal.response() if refusal else self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        if self._token is None:
            # A page can point its own name at 127.0.0.1, but it cannot change the name that it sends.
            if not _names_loopback(headers.get(b"host", b"localhost")):
                detail = "Without --api-token, only localhost and loopback addresses are served as Host."
                return Refusal(403, "foreign_host", detail, "Host")
        elif scope["path"].startswith("/v1/"):
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            given = given.strip() if scheme.lower() == b"bearer" else b""
            if self._tag_token and hmac.compare_digest(given, self._tag_token):
                if not _TAG_ROUTE.fullmatch(f"{scope['method']} {scope['path']}"):
                    detail = "This token can only tag. Send the server's API token."
                    return Refusal(403, "tag_only", detail, "Authorization")
            elif not hmac.compare_digest(given, self._token):
                detail = "Send the server's API token as `Authorization: Bearer TOKEN`."
                return Refusal(401, "unauthorized", detail, "Authorization")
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
