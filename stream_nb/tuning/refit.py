"""Tuning a model and fitting its layer, in one process at a time, beside live learning and tagging."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from stream_nb.core.errors import StreamNBError
from stream_nb.learning.committer import Committer
from stream_nb.maths.layer.trial import Progress
from stream_nb.model.layer_notes import PREFIX, clear_layers, write_layer
from stream_nb.model.meta import decides, scale_of
from stream_nb.model.state import Model
from stream_nb.store.damage import whole_number
from stream_nb.store.protocol import ABSENT, Conflict, Entries, Store
from stream_nb.tuning import tuner
from stream_nb.tuning.deciding import decide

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


_POLL_SECONDS = 0.1  # between looks at another process's lease


def refit(
    committer: Committer,
    is_wanted: Callable[[Model], bool],
    *,
    wait: bool,
    freeze: bool,
    progress: Progress,
    afresh: bool = False,
) -> None:
    """If another process is at it, this one gives up, or with `wait` looks again at `is_wanted` after it.

    With `afresh`, the last validation is dropped even if it has not run out.
    """
    committer.store.check_writable()
    while is_wanted(model := committer.read({})[0]):
        lease = Lease(committer.store, model.head.cursor.generation)
        if committer.patiently(lease.take):
            try:
                with suppress(Conflict):  # the lease lapsed, or the model was replaced or configured
                    return _refit(committer, lease, is_wanted, freeze, afresh, progress)
            finally:
                lease.release()
        elif wait:
            progress(0)
            time.sleep(_POLL_SECONDS)
        else:
            return


def _refit(
    committer: Committer,
    lease: Lease,
    is_wanted: Callable[[Model], bool],
    freeze: bool,
    afresh: bool,
    progress: Progress,
) -> None:
    def go_on(share: float) -> None:
        lease.renew()
        progress(share)

    store, began = committer.store, committer.read({})[0]
    if not is_wanted(began):  # the last holder has just done it
        return
    tuning, layer, held = committer.patiently(tuner.tune, store, began, began.settings, go_on)
    stored, tuning = None, replace(tuning, frozen=freeze)
    if layer and tuning.layer:
        stored = write_layer(store, layer, lease.put)
        tuning = replace(tuning, layer=replace(tuning.layer, stored=stored))
    # A class that comes or goes meanwhile fails the commit, but is no reason to fit again.
    while True:
        model, reading = committer.read({"notes": list(lease.assumed)})
        if _terms(model) != _terms(began) or reading.values["notes"] != list(lease.assumed.values()):
            raise store.conflict()
        meta = model.meta.but(tuning=tuning)
        if meta.validation and (afresh or tuning.changes >= meta.validation.until_changes):
            meta = meta.but(validation=None, rescaled_at=reading.now)
        if decides(meta.settings):
            decisions = committer.patiently(decide, store, model.under(meta), meta.settings, lambda: held)
            meta = meta.but(decisions=decisions)
        if committer.apply(model.commit(reading.now, meta, assumes={"notes": lease.assumed}, frees=True)):
            return clear_layers(store, stored, lease.put)


def _terms(model: Model) -> object:
    """What a result holds for."""
    return model.head.cursor.generation, scale_of(model.settings), bool(model.settings.unfamiliar)
