"""Keeping a stored model tuned: when to refit, in which process, and the commit that puts it in force.

To the store this is one more writer, whose commits say what they assume. So any number of processes may do it
at once, any of them may be cut off at any point, and no learner or scorer ever waits for it.
"""

import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from stream_nb.core.background import Pacer
from stream_nb.core.errors import StreamNBError
from stream_nb.core.records import Item
from stream_nb.core.settings import Settings
from stream_nb.learning.committer import Committer, Wait, give_up
from stream_nb.maths.layer.trial import Progress, unwatched
from stream_nb.model.catalogue import REFIT_LEASE
from stream_nb.model.layer_notes import clear_layers, write_layer
from stream_nb.model.meta import (
    Decisions,
    Meta,
    Tuning,
    basis,
    decides,
    decision_terms,
    scale_of,
    stored_decisions,
    tunes,
)
from stream_nb.model.state import Model
from stream_nb.store.damage import whole_number
from stream_nb.store.protocol import ABSENT, Conflict, Entries, Store
from stream_nb.tuning import tuner
from stream_nb.tuning.deciding import SAMPLE_SHARE, decide, with_sample
from stream_nb.tuning.validation import chosen_records, validate

SECONDS = 15.0  # for which a lease lasts unless it is renewed; far more than any one step of a refit takes
_POLL_SECONDS = 0.1  # between looks at another process's lease
# A share of the model. A smaller change acts through the counts, and would hardly move the layer.
_WORTH_A_REFIT = 0.01


class Refitter:
    """Safe to share between threads. `wait` says what it does while the store is down."""

    def __init__(self, store: Store, wait: Wait = give_up) -> None:
        self._store, self._committer, self._watch = store, Committer(store, wait), Pacer(SAMPLE_SHARE)

    @property
    def model(self) -> Model:
        """The model as last seen."""
        return self._committer.model

    def refresh(self) -> Model:
        """The model as it is now."""
        return self._committer.read({})[0]

    @staticmethod
    def is_tuning_due(model: Model) -> bool:
        return tuner.is_due(model, model.settings, model.meta.tuning)

    def tune_if(self, is_wanted: Callable[[Model], bool], *, wait: bool = True) -> Model:
        """Without `wait`, it is left to any other process that is at it already."""
        return self._refit(is_wanted, wait=wait)

    def tune_if_stale(self, progress: Progress = unwatched) -> Model:
        """For the end of a run, after which nothing may come that would make tuning due."""
        self._refit(
            lambda model: self.is_tuning_due(model) or tuner.is_stale(model, _WORTH_A_REFIT),
            progress=progress,
        )
        self._decide_if_stale()
        self.follow_sample(self.model)
        return self.model

    def tune(self, freeze: bool = False, progress: Progress = unwatched) -> Model:
        """Tunes now, also in place of a frozen result. A validation stays in force."""
        return self._refit(lambda model: tunes(model.settings), freeze=freeze, progress=progress)

    def tune_afresh(
        self, freeze: bool, validation: Sequence[Item] | None, progress: Progress = unwatched
    ) -> Model:
        """As a user asks for it: this validation, or none, takes the place of the last."""
        self._store.check_writable()
        model = self.refresh()
        records = None if validation is None else chosen_records(self._store, model, validation)
        self._refit(lambda model: tunes(model.settings), freeze=freeze, afresh=not records, progress=progress)
        if records:
            validate(self._committer, records)
        return self.refresh()

    def follow_sample(self, seen: Model, paced: bool = False) -> bool:
        """Moves the thresholds to what labels on the random sample say. False if they stay.

        It asks the store nothing if it has looked at the version `seen` already.
        """
        while seen.settings.target_precision and self._watch.has_news(seen.head.cursor, paced):
            seen, reading = self._committer.read({})
            if (last := stored_decisions(seen.settings, seen.meta)) is None:
                break
            with self._watch.looking(seen.head.cursor):
                decisions = with_sample(self._store, seen, seen.settings, last)
            if decisions == last:
                break
            # Only a change of `meta` fails it. That is a new version, which brings the next look.
            if self._store_decisions(seen, reading.now, decisions):
                return True
            seen = self.model
        return False

    def _decide_if_stale(self) -> None:
        """For settings that came without `configure`, as those that a candidate takes from the model do."""
        model, reading = self._committer.read({})
        settings = model.settings
        if decides(settings) and model.meta.tuning and stored_decisions(settings, model.meta) is None:
            self._store_decisions(model, reading.now, _decided(self._store, model))

    def _store_decisions(self, model: Model, now: int, decisions: Decisions) -> bool:
        is_stored = self._committer.apply(model.commit(now, model.meta.but(decisions=decisions), frees=True))
        self.refresh()
        return is_stored

    def _refit(
        self,
        is_wanted: Callable[[Model], bool],
        *,
        wait: bool = True,
        freeze: bool = False,
        afresh: bool = False,
        progress: Progress = unwatched,
    ) -> Model:
        """If another process is at it, this one gives up, or with `wait` looks again at `is_wanted` after it.

        With `afresh`, the last validation is dropped even if it has not run out.
        """
        self._store.check_writable()
        while is_wanted(model := self.refresh()):
            lease = Lease(self._store, model.head.cursor.generation)
            if self._committer.patiently(lease.take):
                try:
                    with suppress(Conflict):  # the lease lapsed, or the model was replaced or configured
                        if is_wanted(model := self.refresh()):  # or else the last holder has just done it
                            self._fit_and_commit(model, lease, freeze, afresh, progress)
                        break
                finally:
                    lease.release()
            elif wait:
                progress(0)
                time.sleep(_POLL_SECONDS)
            else:
                break
        return self.refresh()

    def _fit_and_commit(
        self, began: Model, lease: "Lease", freeze: bool, afresh: bool, progress: Progress
    ) -> None:
        def go_on(share: float) -> None:
            lease.renew()
            progress(share)

        store, committer, scope = self._store, self._committer, tuner.scope(began, began.settings)
        tuning, layer, held = committer.patiently(tuner.tune, store, began, began.settings, go_on)
        stored, tuning = None, replace(tuning, frozen=freeze)
        if layer and tuning.layer:
            stored = write_layer(store, layer, lease.put)
            tuning = replace(tuning, layer=replace(tuning.layer, stored=stored))
        # A class that comes or goes meanwhile fails the commit, but is no reason to fit again.
        while True:
            model, reading = committer.read({"notes": list(lease.assumed)})
            has_lease = reading.values["notes"] == list(lease.assumed.values())
            if not has_lease or tuner.scope(model, model.settings) != scope:
                raise store.conflict()
            arrivals = {one: n for one, n in model.meta.arrivals.items() if one >= tuning.next_class}
            meta = model.meta.but(tuning=tuning, arrivals=arrivals)
            if meta.validation and (afresh or tuning.changes >= meta.validation.until_changes):
                meta = meta.but(validation=None, rescaled_at=reading.now)
            if decides(meta.settings):
                decisions = committer.patiently(decide, store, model.under(meta), meta.settings, lambda: held)
                meta = meta.but(decisions=decisions)
            if committer.apply(model.commit(reading.now, meta, assumes={"notes": lease.assumed}, frees=True)):
                return clear_layers(store, stored, lease.put)


class Reconfiguration:
    """One change of a model's stored settings. If its commit loses a race, `meta` does not tune again."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._tuned: dict[object, Tuning] = {}
        self._decided: dict[str, Decisions] = {}

    def meta(self, model: Model, settings: Settings, now: int) -> Meta:
        """With these settings, and with the tuning and thresholds that they must never serve without."""
        meta = model.meta.but(settings=settings, tuning=self._tuning(model, settings))
        if scale_of(settings) != scale_of(model.settings) and (decides(settings) or meta.validation):
            meta = meta.but(validation=None, rescaled_at=now)
        if not decides(settings):
            return meta.but(decisions=None)
        if stored_decisions(settings, meta):
            return meta
        if (terms := decision_terms(settings, meta)) not in self._decided:
            self._decided[terms] = _decided(self._store, model.under(meta))
        return meta.but(decisions=self._decided[terms])

    def _tuning(self, model: Model, settings: Settings) -> Tuning | None:
        if model.meta.tuning and model.meta.tuning.basis == basis(settings):
            return model.meta.tuning
        if not tuner.is_due(model, settings, None):
            return None
        if (key := (model.head.cursor.generation, basis(settings))) not in self._tuned:
            # The layer takes longer, and is left to a refit.
            self._tuned[key] = tuner.tune(self._store, model, replace(settings, layer="off")).tuning
        return self._tuned[key]


class Lease:
    """Each write raises `Conflict` unless the lease is still this one's."""

    def __init__(self, store: Store, generation: str) -> None:
        self._store, self._generation = store, generation
        self._value, self._renewed = ABSENT, 0.0

    @property
    def assumed(self) -> Entries:
        return {REFIT_LEASE.key: self._value}

    def take(self) -> bool:
        reading = self._store.read({"notes": [REFIT_LEASE.key]})
        (found,) = reading.values["notes"]
        if found and whole_number(found.partition(b" ")[0], REFIT_LEASE.what) > reading.now:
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
            self._store.put(self._generation, "notes", {REFIT_LEASE.key: ABSENT}, self.assumed)

    def _extend(self, now: int) -> None:
        value = b"%d %b" % (now + SECONDS * 10**6, secrets.token_hex(6).encode())
        self._store.put(self._generation, "notes", {REFIT_LEASE.key: value}, self.assumed)
        self._value, self._renewed = value, time.monotonic()


def _decided(store: Store, model: Model) -> Decisions:
    return decide(store, model, model.settings, partial(tuner.score_as_tuned, store, model, model.settings))
