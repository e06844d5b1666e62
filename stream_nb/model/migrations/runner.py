"""Bringing a stored model up to today's format, in place.

The first commit stores today's `meta`, which makes older releases refuse the model, and names the steps that
are left. A step is a series of short commits, and the last one strikes it from that list. Every writer comes
here while the list has a name in it. So a migration that was cut off goes on with the next writer, and
nothing else is committed until it has ended.
"""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from stream_nb.core.errors import DamagedModel, UnknownModel
from stream_nb.core.progress import Advance
from stream_nb.model.catalogue import SAMPLE
from stream_nb.model.migrations.documents import FORMAT
from stream_nb.model.migrations.ledger import migrate_ledger
from stream_nb.model.state import Model, read_model
from stream_nb.store.protocol import ABSENT, ROLES, Commit, Conflict, Store

Build = Callable[[Model], Commit]

_REPORT_SECONDS = 5

log = logging.getLogger(__name__)


class _Overtaken(Exception):
    """Another process has finished the step, or replaced the generation."""


def _migrate_sample(store: Store, commit_with: Callable[[Build], None], advance: Advance) -> None:
    """Its draws have gained a field. They grow now, so that `erase` only shortens them on a full store."""

    def rewritten(model: Model) -> Commit:
        old = store.note(SAMPLE.key.decode()) or ABSENT
        new = {SAMPLE.key: SAMPLE.encode(SAMPLE.decode(old))} if old else {}
        return model.commit(0, assumes={"notes": {SAMPLE.key: old}}, writes={"notes": new})

    with suppress(DamagedModel):
        commit_with(rewritten)


# A step gets the generation's store, a function that commits, and one that it tells how many records it has
# done. It must pass over what an earlier run has done, and its commits must assume what they replace.
_STEPS = {"sample": _migrate_sample, "ledger": migrate_ledger}


def migrate(store: Store) -> None:
    """Migrates every generation of the model. Any number of processes may do so at once."""
    generations = [store.in_role(role) for role in ROLES]
    for generation in generations:
        with _if_usable(generation):
            while read_model(generation).meta.format < FORMAT:
                _commit(generation, _turn)
    # The current one comes last, so that its writers come back here until all are done.
    for generation in reversed(generations):
        with _if_usable(generation):
            while (model := read_model(generation)).meta.migrating:
                with suppress(_Overtaken):
                    _run_steps(generation, model)


def _if_usable(store: Store) -> AbstractContextManager[None]:
    """A damaged candidate or previous model must not keep the current one from learning."""
    return suppress(UnknownModel) if store.role == "current" else suppress(UnknownModel, DamagedModel)


def _turn(model: Model) -> Commit:
    return model.commit(0, model.meta.but(format=FORMAT))


def _run_steps(store: Store, first: Model) -> None:
    left, done, reported = first.meta.migrating, 0, time.monotonic()

    def commit_with(build: Build) -> None:
        def checked(model: Model) -> Commit:
            is_same = model.head.cursor.generation == first.head.cursor.generation
            if not is_same or model.meta.migrating != left:
                raise _Overtaken
            return build(model)

        _commit(store, checked)

    def advance(records: int) -> None:
        nonlocal done, reported
        done += records
        if time.monotonic() >= reported + _REPORT_SECONDS:
            reported, total = time.monotonic(), max(done, first.ledger_size)
            log.warning("Migrating model %r: %s of %s records.", store.model, f"{done:,}", f"{total:,}")

    log.warning("Migrating model %r to format %d. Older releases now refuse it.", store.model, FORMAT)
    while left:
        _STEPS[left[0]](store, commit_with, advance)
        commit_with(lambda model: model.commit(0, model.meta.but(migrating=model.meta.migrating[1:])))
        left = left[1:]
    log.warning("Migrated model %r: %s records.", store.model, f"{done:,}")


def _commit(store: Store, build: Build) -> None:
    """Builds it again after a conflict. A full store takes it, or `erase` could not free room there."""
    while True:
        commit = build(read_model(store))
        commit.frees = True
        with suppress(Conflict):
            if not commit.is_empty:
                store.apply(commit)
            return
