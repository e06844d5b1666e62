"""Whose a request is. Named tokens are read from the store, and trusted for two seconds."""

import asyncio
import hmac
import time
from contextlib import suppress

from stream_nb.core.errors import StreamNBError
from stream_nb.lifecycle.tokens import Holder, Tokens, digest
from stream_nb.store.protocol import Store

OWNER, _TAGGER, NOBODY = Holder(None, "admin"), Holder(None, "tag"), Holder(None, "tag", ())
_TRUSTED_SECONDS = 2.0


class Access:
    """For one event loop. A server that `is_exposed` is never open, whatever the store has lost."""

    def __init__(self, store: Store, token: str | None, tag_token: str | None, is_exposed: bool) -> None:
        self._own = [(one.encode(), holder) for one, holder in ((token, OWNER), (tag_token, _TAGGER)) if one]
        self._tokens, self._named = Tokens(store), dict[str, Holder]()
        self._read_at, self._is_exposed = -float("inf"), is_exposed
        self._reading: asyncio.Future[None] | None = None
        self.has_named = False

    @property
    def is_open(self) -> bool:
        """As last seen."""
        return not (self._own or self._is_exposed or self.has_named)

    async def holder(self, given: bytes) -> Holder | None:
        """Raises `StoreUnavailable` rather than trust a token that may have been revoked."""
        for own, holder in self._own:
            if hmac.compare_digest(given, own):
                return holder
        if given or self.is_open:
            is_settled = (self.is_open and not given) or digest(given) in self._named
            await self._refresh(_TRUSTED_SECONDS if is_settled else 0)  # it may have just been made
        return OWNER if self.is_open else self._named.get(digest(given))

    async def for_metrics(self, given: bytes) -> Holder | None:
        """Until there are named tokens, anyone sees all metrics. An outage must not hold up a scrape."""
        with suppress(StreamNBError, TimeoutError):
            await asyncio.wait_for(self._refresh(_TRUSTED_SECONDS), 1)
        own = (holder for token, holder in self._own if hmac.compare_digest(given, token))
        return next(own, self._named.get(digest(given))) if self.has_named else OWNER

    async def _refresh(self, age: float) -> None:
        """Until a read has ended that began at most `age` seconds ago. Requests share one at a time."""
        oldest = time.monotonic() - age
        while self._read_at < oldest:
            if not self._reading or self._reading.done():
                self._reading = asyncio.ensure_future(asyncio.to_thread(self._read))
                self._reading.add_done_callback(lambda done: done.cancelled() or done.exception())
            await asyncio.shield(self._reading)

    def _read(self) -> None:
        began, named = time.monotonic(), self._tokens.by_digest()
        self._named, self.has_named, self._read_at = named or {}, self.has_named or named is not None, began
