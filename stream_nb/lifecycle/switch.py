"""`promote` and `rollback`: making another generation the model, under running workers."""

from contextlib import suppress
from typing import Any

import msgspec

from stream_nb.core.errors import StreamNBError
from stream_nb.core.progress import UNWATCHED, Progress
from stream_nb.learning.committer import wait_briefly
from stream_nb.lifecycle.copier import OWNER
from stream_nb.lifecycle.follower import LEVEL_WITH, Follower
from stream_nb.model import layer_notes, pause
from stream_nb.model.creation import check_likelihood
from stream_nb.model.state import Model, read_model
from stream_nb.monitoring.notes import fresh_baselines
from stream_nb.store.protocol import ABSENT, Conflict, Cursor, Entries, Store, Switch, new_stamp
from stream_nb.store.roles import Role
from stream_nb.tuning.deciding import VALIDATION_NOTE
from stream_nb.tuning.refit import Refitter

# Seconds for which learners are asked to wait, attempt by attempt. They go on as soon as one succeeds.
_PAUSES = (0.25, 0.25, 0.5, 0.5, 1, 1, 2, 2, 4, 4)
# Those that stay with their generation.
_OWN_NOTES = (layer_notes.PREFIX, LEVEL_WITH, OWNER, pause.NOTE, VALIDATION_NOTE)


def promote(store: Store, partial: bool = False, progress: Progress = UNWATCHED) -> dict[str, Any]:
    """The candidate becomes the model, and the model becomes the previous one."""
    return _switch(store, "candidate", "previous", partial, progress)


def rollback(store: Store, partial: bool = False, progress: Progress = UNWATCHED) -> dict[str, Any]:
    """The model becomes the candidate. So running this twice does not undo it, and `promote` does."""
    return _switch(store, "previous", "candidate", partial, progress)


def _switch(store: Store, role: Role, leaves_as: Role, partial: bool, progress: Progress) -> dict[str, Any]:
    store.check_writable()
    live, other = read_model(store), store.in_role(role)
    target = read_model(other)
    check_likelihood(target, live.settings)
    target.featurizer.load()
    follower = Follower(store, other, partial)

    def catch_up() -> None:
        with progress.stage("Catching up", live.ledger_size) as advance:
            follower.catch_up(advance)

    catch_up()
    with progress.tuning() as advance:
        Refitter(other, wait_briefly).tune_if_stale(advance)
    catch_up()
    generation = live.head.cursor.generation
    for seconds in _PAUSES:
        try:
            store.put(generation, "notes", {pause.NOTE: pause.until(store.read({}).now, seconds)})
            with suppress(Conflict):
                version = _attempt(store, other, follower, leaves_as)
                return {"model": store.model, "version": version, "notices": follower.notices}
        finally:
            with suppress(StreamNBError):  # it also ends by itself
                store.put(generation, "notes", {pause.NOTE: ABSENT})
    raise StreamNBError(
        f"Model {store.model!r} never stood still for long enough, so nothing was switched. "
        "Pause a learner, and try again."
    )


def _attempt(store: Store, other: Store, follower: Follower, leaves_as: Role) -> int:
    """Returns the new version, which is above any that either generation has had. Raises `Conflict`."""
    _hand_over_notes(store, other, follower.target)
    current = follower.catch_up().head.cursor
    target = follower.target.head.cursor
    becomes = Cursor(target.generation, max(current.version, target.version) + 1, new_stamp())
    # So that switching back can go on from here. The current generation makes no use of this note.
    store.put(current.generation, "notes", {LEVEL_WITH: msgspec.msgpack.encode(becomes)})
    store.switch(Switch(current, target, other.role, leaves_as, becomes))
    return becomes.version


def _hand_over_notes(store: Store, other: Store, target: Model) -> None:
    """Such as taggers' offsets. Drift starts anew, since the other model answers differently."""
    notes = dict.fromkeys(_shared_notes(other), ABSENT) | _shared_notes(store) | fresh_baselines(store)
    other.put(target.head.cursor.generation, "notes", notes)


def _shared_notes(store: Store) -> Entries:
    return {
        key: note
        for notes in store.scan("notes", 10)
        for key, note in notes.items()
        if not key.startswith(_OWN_NOTES)
    }
