"""The right to refit a model, which one process holds at a time. It lapses if that one dies or freezes."""

import secrets
import time
from contextlib import suppress

from stream_nb.errors import StreamNBError
from stream_nb.model.layer_notes import PREFIX
from stream_nb.store.damage import whole_number
from stream_nb.store.protocol import ABSENT, Conflict, Entries, Store

NOTE = PREFIX + b"lease"
SECONDS = 15.0  # for which it lasts unless it is renewed; far more than any one step of a refit takes


class Lease:
    """Each write raises `Conflict` unless the lease is still this one's."""

    def __init__(self, store: Store, generation: str) -> None:
        self._store, self._generation = store, generation
        self._value, self._renewed = ABSENT, 0.0

    @property
    def assumed(self) -> Entries:
        return {NOTE: self._value}

    def take(self) -> bool:
        reading = self._store.read({"notes": [NOTE]})
        (found,) = reading.values["notes"]
        if found and whole_number(found.partition(b" ")[0], "the time of its last refit") > reading.now:
            return False
        self._value = found
        try:
            self._extend(reading.now)
        except Conflict:
            return False
        return True

    def renew(self) -> None:
        """Cheap enough to call all the time."""
        if time.monotonic() - self._renewed > SECONDS / 10:
            self._extend(self._store.read({}).now)

    def put(self, notes: Entries) -> None:
        self.renew()
        self._store.put(self._generation, "notes", notes, self.assumed)

    def release(self) -> None:
        with suppress(StreamNBError):  # it then lapses by itself
            self._store.put(self._generation, "notes", {NOTE: ABSENT}, self.assumed)

    def _extend(self, now: int) -> None:
        value = b"%d %b" % (now + SECONDS * 10**6, secrets.token_hex(6).encode())
        self._store.put(self._generation, "notes", {NOTE: value}, self.assumed)
        self._value, self._renewed = value, time.monotonic()
