"""`records`: what was learned, or what waits for a label, as JSON objects."""

import heapq
from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from stream_nb.core.errors import WrongValue, shown
from stream_nb.core.progress import UNWATCHED, Advance, Progress
from stream_nb.core.records import BY, Label, Labels
from stream_nb.formats.values import iso_time
from stream_nb.lifecycle import reading
from stream_nb.lifecycle.selection import Matcher, Selection
from stream_nb.model import ledger
from stream_nb.model.conversion import awaited_content, keys_by_kind
from stream_nb.model.history import History, without_giver
from stream_nb.model.ledger import Awaiting, Content, Labelling
from stream_nb.model.state import Model, read_model
from stream_nb.store.protocol import Store
from stream_nb.text.keys import field_name, namespace, readable

Listed = dict[str, Any]


def list_records(
    store: Store,
    selection: Selection,
    awaiting: bool = False,
    limit: int | None = None,
    progress: Progress = UNWATCHED,
) -> Iterator[Listed]:
    """Newest first. Only awaiting messages without a `limit` come in the store's own order."""
    if limit is not None and not (isinstance(limit, int) and limit > 0):
        raise WrongValue("limit", f"a whole number above 0, not {shown(limit)}")
    size = read_model(store).ledger_size  # so that a wrong name fails here, and not at the first record

    def listed() -> Iterator[Listed]:
        with progress.stage("Reading", None if awaiting else size) as advance:
            if not awaiting:
                yield from islice(_learned(store, selection, advance), limit)
                return
            found = waiting(store, selection, advance)
            for time, key, message, model in heapq.nlargest(limit, found, lambda x: x[0]) if limit else found:
                yield shown_message(key, time, message, model)

    return listed()


def shown_record(key: bytes, history: History, model: Model) -> Listed:
    own = history.learned
    assert own is not None
    assert own.content is not None
    others = [
        _labelling(one) | {"reverted": bool(one.reverted)} for one in history.labellings if one is not own
    ]
    balance = {"copies": history.copies} if history.copies != 1 else {}
    return {
        "id": _id(key),
        **_labelling(replace(own, meta=history.meta_in_force)),
        "history": others,
        **_content(own.content, model),
        **balance,
    }


def shown_message(key: bytes, time: int, message: Awaiting, model: Model) -> Listed:
    served = _labelling(_served(time, message, model))
    return {"id": _id(key), **served, "history": [], **_content(awaited_content(message, model), model)}


def waiting(
    store: Store, selection: Selection, advance: Advance
) -> Iterator[tuple[int, bytes, Awaiting, Model]]:
    """The messages that no person has labelled, each with the time of its tagging."""
    live = store.in_role("current")
    now = live.read({}).now
    for model, messages in reading.awaiting_steps(live, selection):
        matcher, oldest = Matcher(selection, model, lists=True), ledger.oldest_awaited(model.settings, now)
        found = [
            key
            for key, (time, one) in messages.items()
            if time >= oldest and matcher.takes(_served(time, one, model))
        ]
        histories = reading.read_entries(live, model, found).histories() if found else ()
        labelled = {key for key, history in histories if history.learned and not history.learned.auto}
        yield from ((messages[key][0], key, messages[key][1], model) for key in found if key not in labelled)
        advance(len(messages))


def _learned(store: Store, selection: Selection, advance: Advance) -> Iterator[Listed]:
    for step in reading.steps(store, selection) if selection.ids else reading.newest_first(store):
        matcher = Matcher(selection, step.model, lists=True)
        for key, history in step.histories():
            if (own := history.learned) and matcher.takes(replace(own, meta=history.meta_in_force)):
                yield shown_record(key, history, step.model)
        advance(len(step.entries))


def _served(time: int, message: Awaiting, model: Model) -> Labelling:
    label = None if message.served is None else model.renamed(message.served, message.renames)
    return Labelling(label, time, True, message.meta, content=message.content)


def plain(labels: Labels | None) -> Label | list[Label] | None:
    """As JSON holds it."""
    return list(labels) if isinstance(labels, tuple) else labels


def _id(key: bytes) -> str | None:
    return None if key.startswith(b"\xff") else key.decode()


def _labelling(labelling: Labelling) -> Listed:
    return {
        "label": plain(labelling.label),
        **(
            {"added": list(change.add), "removed": list(change.remove)}
            if (change := labelling.change)
            else {}
        ),
        "label_source": "auto" if labelling.auto else "human",
        "ts": iso_time(labelling.ts),
        "meta": without_giver(labelling.meta),
        **({"by": by} if (by := (labelling.meta or {}).get(BY)) else {}),
        **({"weight": labelling.weight} if labelling.weight > 1 else {}),
    }


def _content(content: Content, model: Model) -> Listed:
    (words, given, values), bag = keys_by_kind(content, model.meta.own_era), content.bag
    fields = {
        "counts": {readable(key): times for key, times in (bag.counts or {}).items()},
        "numeric": bag.numeric,
        "categorical": {field_name(namespace(key)): readable(key[len(namespace(key)) :]) for key in values},
    }
    said: Listed = {"tokens": list(map(readable, words + given))}
    if content.text is not None:
        said = {"text": content.text} | ({"tokens": list(map(readable, given))} if given else {})
    return said | {name: value for name, value in fields.items() if value}
