"""The reply to a fault of the server's own."""

import logging

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stream_nb.web.replies import Refusal

log = logging.getLogger(__name__)


class Failsafe:
    """Gives an unexpected exception the usual JSON shape. Only the log has its text, which may be private."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_begun = False

        async def noting_send(message: Message) -> None:
            nonlocal has_begun
            has_begun = True
            await send(message)

        try:
            await self._app(scope, receive, noting_send)
        except Exception:
            if has_begun:
                raise  # the server cuts the connection, so that no client takes the part for the whole
            log.exception("A request for %r failed.", scope["path"])
            refusal = Refusal(500, "failed", "The server failed. Its log has the cause.")
            await refusal.response()(scope, receive, send)
