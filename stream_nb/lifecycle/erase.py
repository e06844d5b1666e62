"""`erase`: unlearning records, and removing their content from everywhere that the store has it."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from stream_nb.core.errors import DamagedModel, NothingSelected, StoreFull, UnknownModel
from stream_nb.core.progress import UNWATCHED, Advance, Progress, unwatched
from stream_nb.core.records import Provenance
from stream_nb.learning.committer import wait_briefly
from stream_nb.learning.revision import Reviser, Revision
from stream_nb.lifecycle import reading
from stream_nb.lifecycle.selection import Matcher, Selection
from stream_nb.lifecycle.tenants import Tenants
from stream_nb.model import counters, ledger
from stream_nb.model.catalogue import ERASING, NOTES
from stream_nb.model.creation import update
from stream_nb.model.history import History
from stream_nb.model.layer_notes import clear_layers
from stream_nb.model.ledger import Labelling
from stream_nb.model.meta import blends
from stream_nb.model.migrations.runner import migrate
from stream_nb.model.state import Model, read_model
from stream_nb.store.protocol import ABSENT, Commit, Role, Store
from stream_nb.tuning.refit import Refitter

_ROLES: tuple[Role, ...] = ("current", "candidate", "previous")


def erase(
    store: Store, selection: Selection, dry_run: bool = False, progress: Progress = UNWATCHED
) -> dict[str, Any]:
    """From the model, and from its tenant's other targets. Raises `NothingSelected`."""
    _, names = Tenants(store).family(store.model)
    if names == [store.model]:
        return _erase(store, selection, dry_run, progress)
    stores, results = [store if name == store.model else store.sibling(name) for name in names], []
    # Each target has labels and times of its own, so what one of them selects must go from all.
    keys = {key for one in stores for key in _keys_in(one, selection)}
    ids = tuple(sorted(key.decode() for key in keys if not key.startswith(b"\xff")))
    for one in stores:
        for which in [Selection(ids)] * bool(ids) + [selection] * (
            len(ids) < len(keys) or not dry_run or not ids
        ):
            with suppress(NothingSelected, UnknownModel):
                results.append(_erase(one, which, dry_run, progress))
    if not results:
        raise NothingSelected(f"No target of {store.model!r} has a record that these selectors match.")
    places = dict.fromkeys(place for one in results for place in one["out_of_reach"])
    return {"erased": max(len(ids), *(one["erased"] for one in results)), "out_of_reach": list(places)}


def _keys_in(store: Store, selection: Selection) -> Iterator[bytes]:
    with suppress(UnknownModel):
        selection.check("erase", store, None)
        for keys in _selected(store, selection, unwatched):
            yield from keys


def _erase(
    store: Store, selection: Selection, dry_run: bool = False, progress: Progress = UNWATCHED
) -> dict[str, Any]:
    selection.check("erase", store, None if dry_run else lambda: _erase(store, selection, True))
    if not dry_run:
        migrate(store)
    eraser, generations = _Eraser(store, dry_run), None
    # A model that is promoted or rebuilt meanwhile may have been missed.
    while (models := _models(store)) and generations != (
        now := [one.head.cursor.generation for one in models.values()]
    ):
        generations = now
        with progress.stage("Erasing", sum(model.ledger_size for model in models.values())) as advance:
            for role in models:
                with suppress(UnknownModel):
                    for keys in _selected(store.in_role(role), selection, advance):
                        eraser.erase(keys, found_in=role)
            for keys in _selected_messages(store, selection):
                eraser.erase(keys, found_in=None)
    model = read_model(store)
    if not (eraser.erased or ERASING.read(store)):
        raise NothingSelected(
            " ".join([f"Model {store.model!r} has no record that these selectors match.", *_evicted(model)])
        )
    if not dry_run:
        _remove_traces(store, progress)
    return {"erased": eraser.erased, "out_of_reach": _out_of_reach(store, model, eraser.unnamed)}


class _Eraser:
    def __init__(self, store: Store, dry_run: bool) -> None:
        self.erased = self.unnamed = 0
        self._store, self._dry_run = store, dry_run
        self._revisers = {role: Reviser(store.in_role(role)) for role in _ROLES}
        self._counted: set[bytes] = set()  # only in a dry run, which meets an id again in each place

    def erase(self, keys: list[bytes], found_in: Role | None) -> None:
        """Ids that were found in no ledger are those of awaiting messages."""
        keys = [key for key in keys if key not in self._counted]
        self.erased, self.unnamed = self.erased + len(keys), self.unnamed + sum(map(ledger.is_unnamed, keys))
        if self._dry_run:
            self._counted.update(keys)
        elif keys:
            notes = {"notes": {ERASING.key: ERASING.encode(1)}}  # any later `erase` then removes the traces
            update(self._store, lambda model, now: model.commit(now, writes=notes, frees=True))
            # Last where they were found, so that a run which is killed finds them there again.
            for role in sorted(_ROLES, key=lambda role: role == (found_in or "current")):
                with suppress(UnknownModel):
                    _erase_from_notes(self._store.in_role(role), keys)
                    list(self._revisers[role].revise(keys, partial(_leave_markers, spares=not found_in)))


def _leave_markers(revision: Revision, spares: bool) -> tuple[Commit, None]:
    """With `spares`, only the awaiting message was selected, and a record that has its id stays."""
    new = 0
    for key in revision.stored:
        history = revision.history(key) or History(0, False)
        revision.stop_awaiting(key)
        if not (spares and history.labellings):
            revision.put(key, History(history.born, history.auto, erased=True))
            new += not history.erased
    commit = revision.commit()
    commit.counters[counters.ERASED], commit.frees = new, True
    return commit, None


def _erase_from_notes(store: Store, keys: list[bytes]) -> None:
    for note in NOTES:
        if callable(without := note.erase):
            try:
                note.change(store, lambda value: value and without(value, set(keys)))
            except DamagedModel:
                store.put(read_model(store).head.cursor.generation, "notes", {note.key: ABSENT})


def _selected(store: Store, selection: Selection, advance: Advance) -> Iterator[list[bytes]]:
    """Provenance and content count wherever a record's history has them. Label and time are the latest."""
    for step in reading.steps(store, selection):
        matcher = Matcher(selection, step.model)
        keys = [
            key
            for key, history in step.histories()
            if history.labellings
            and _is_latest_selected(history, matcher)
            and any(map(matcher.has_meta, _metas(history)))
            and any(matcher.has_word(one.content) for one in history.labellings)
        ]
        yield _unless_relabelled(store, selection, keys) if keys and store.role != "current" else keys
        advance(len(step.entries))


def _selected_messages(store: Store, selection: Selection) -> Iterator[list[bytes]]:
    for model, messages in reading.awaiting_steps(store, selection):
        matcher = Matcher(selection, model)  # the label that a message was served is not its label
        yield [
            key
            for key, (time, one) in messages.items()
            if matcher.takes(Labelling(None, time, meta=one.meta, content=one.content))
        ]


def _metas(history: History) -> list[Provenance]:
    return [history.meta, *(history.meta | (one.meta or {}) for one in history.labellings)]


def _is_latest_selected(history: History, matcher: Matcher) -> bool:
    return matcher.has_label_and_time(history.in_force or history.labellings[0])


def _unless_relabelled(store: Store, selection: Selection, keys: list[bytes]) -> list[bytes]:
    """A candidate or previous model lags behind, so the model itself says what the latest label is."""
    live = store.in_role("current")
    step = reading.read_entries(live, read_model(live), keys)
    matcher = Matcher(selection, step.model)
    spared = {
        key for key, one in step.histories() if one.labellings and not _is_latest_selected(one, matcher)
    }
    return [key for key in keys if key not in spared]


def _remove_traces(store: Store, progress: Progress) -> None:
    store.in_role("unfinished").drop()
    for role in _models(store):
        with suppress(UnknownModel):
            _renew_layer(store.in_role(role), progress)
            _erase_from_notes(store.in_role(role), [])  # taggers may have sent words meanwhile
    store.scrub()
    ERASING.change(store, lambda _: None)


def _renew_layer(store: Store, progress: Progress) -> None:
    """A layer holds hashes of words, and their weights. One that cannot be fitted anew is removed."""
    model = read_model(store)
    if blends(model.settings):
        with suppress(StoreFull), progress.tuning() as advance:
            Refitter(store, wait_briefly).tune(bool(model.meta.tuning and model.meta.tuning.frozen), advance)
            return

    def without_layer(model: Model, now: int) -> Commit:
        tuning = model.meta.tuning and replace(model.meta.tuning, layer=None)
        return model.commit(now, model.meta.but(tuning=tuning), frees=True)

    clear_layers(
        store, None, partial(store.put, update(store, without_layer).head.cursor.generation, "notes")
    )


def _models(store: Store) -> dict[Role, Model]:
    models: dict[Role, Model] = {"current": read_model(store)}
    for role in _ROLES[1:]:
        with suppress(UnknownModel):
            models[role] = read_model(store.in_role(role))
    return models


def _evicted(model: Model) -> list[str]:
    if not (evicted := model.count(counters.EVICTED)):
        return []
    return [
        f"{evicted:,} records have left the ledger. Their words are still counted, and cannot be told apart; "
        "'stream-nb rebuild --partial' makes a model without them."
    ]


def _out_of_reach(store: Store, model: Model, unnamed: int) -> list[str]:
    places = [
        "Kafka topics, dead letters included, and your own files, snapshots and backups are not changed."
    ]
    if not store.url.startswith("sqlite"):
        places.append("Redis's own RDB and AOF files keep the content until Redis next rewrites them.")
    places += _evicted(model)
    if unnamed:
        places.append(f"{unnamed:,} of the records had no id, so sending them again would learn them anew.")
    return places
