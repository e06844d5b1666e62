"""`promote` and `rollback`: making another generation the model, under running workers."""

from contextlib import suppress
from typing import Any

from stream_nb.core.errors import DamagedModel, StreamNBError
from stream_nb.core.progress import UNWATCHED, Progress
from stream_nb.learning.committer import wait_briefly
from stream_nb.lifecycle.follower import Follower
from stream_nb.model.catalogue import LEVEL_WITH, LONGEST_PAUSE, PAUSE, note_of
from stream_nb.model.creation import check_likelihood
from stream_nb.model.state import Model, read_model
from stream_nb.store.protocol import ABSENT, Conflict, Cursor, Entries, Role, Store, Switch, new_stamp
from stream_nb.tuning.refit import Refitter

# Seconds for which learners are asked to wait, attempt by attempt. They go on as soon as one succeeds.
_PAUSES = (0.25, 0.25, 0.5, 0.5, 1, 1, 2, 2, LONGEST_PAUSE, LONGEST_PAUSE)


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
    with Follower(store, other, partial) as follower:
        with progress.stage("Catching up", live.ledger_size) as advance:
            follower.catch_up(advance)
        if (lost := follower.lost_classes()) and not partial:
            raise StreamNBError(
                f"Model {other.model!r} lacks the classes {lost}, whose records have left the ledger. "
                "Add --partial to go on without them."
            )
        with progress.tuning() as advance_tuning:
            Refitter(other, wait_briefly).tune_if_stale(advance_tuning)
        follower.catch_up()
        # Pausing the learners only saves attempts. A switch names the version that it has caught up with.
        generation = live.head.cursor.generation
        for seconds in _PAUSES:
            try:
                until = store.read({}).now + int(seconds * 10**6)
                store.put(generation, "notes", {PAUSE.key: PAUSE.encode(until)})
                with suppress(Conflict):
                    version = _attempt(store, other, follower, leaves_as)
                    return {"model": store.model, "version": version, "notices": follower.notices}
            finally:
                with suppress(StreamNBError):  # it also ends by itself
                    store.put(generation, "notes", {PAUSE.key: ABSENT})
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
    store.put(current.generation, "notes", {LEVEL_WITH.key: LEVEL_WITH.encode(becomes)})
    store.switch(Switch(current, target, other.role, leaves_as, becomes))
    return becomes.version


def _hand_over_notes(store: Store, other: Store, target: Model) -> None:
    notes = dict.fromkeys(_moving_notes(other), ABSENT) | _moving_notes(store)
    other.put(target.head.cursor.generation, "notes", notes)


def _moving_notes(store: Store) -> Entries:
    """As the other generation gets them."""
    moving = {}
    for key, stored in (pair for notes in store.scan("notes", 10) for pair in notes.items()):
        if (note := note_of(key)) and note.switch == "moves":
            moving[key] = stored
        elif note and callable(note.switch):
            with suppress(DamagedModel):
                moving[key] = note.encode(note.switch(note.decode(stored)))
    return moving
