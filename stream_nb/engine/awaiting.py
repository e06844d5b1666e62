"""Keeping tagged messages, so that a label can come later with only the id."""

import logging
from collections.abc import Iterable
from itertools import count

from stream_nb.core.records import Item, Record
from stream_nb.learning.ids import are_unrelated
from stream_nb.model import ledger
from stream_nb.model.conversion import awaited_content
from stream_nb.model.history import History
from stream_nb.model.ledger import Awaiting
from stream_nb.model.state import Model
from stream_nb.scoring.tagged import Tagged
from stream_nb.store.protocol import Entries, Store

_PER_WRITE = 2000  # messages; bounds how long one write holds Redis

log = logging.getLogger(__name__)


def keep_awaiting(store: Store, items: Iterable[Item], tagged: Tagged, replaces: bool) -> None:
    """A message without an id is not kept. Raises `Conflict` if the model has been replaced."""
    unkept = map(dict(tagged.rejects).get, count(), items)
    for served in tagged.parts:
        model, ranking, messages = served.model, served.ranking, []
        assert model and served.bags is not None
        columns = count(served.time), served.bags, ranking.answers(), ranking.confidences(), served.statuses
        for time, bag, label, confidence, status, item in zip(*columns, unkept, strict=False):
            if isinstance(item, Record) and item.id is not None and item.has_content:
                content = ledger.content_of(item, bag, model.settings)
                answer = model.meta.era, confidence, status, len(model.meta.renames)
                message = Awaiting(
                    label, bag, content.text, content.given, item.meta, *answer, content.checks
                )
                messages.append((ledger.id_key(item.id), time, message))
        for start in range(0, len(messages), _PER_WRITE):
            _keep(store, model, messages[start : start + _PER_WRITE], replaces)


def _keep(store: Store, model: Model, messages: list[tuple[bytes, int, Awaiting]], replaces: bool) -> None:
    """An id keeps the record or message that had it first, unless that was only edited, or `replaces`."""
    keys, oldest = [key for key, *_ in messages], ledger.oldest_awaited(model.settings, messages[0][1])
    reading = store.read({"ledger": keys, "awaiting": keys}, model.head.cursor)
    latest = model.at(reading.head)
    kept: Entries = {}
    clashes = []
    for (key, time, message), entry, awaiting in zip(
        messages, reading.values["ledger"], reading.values["awaiting"], strict=True
    ):
        history = History.of(ledger.decode_entry(entry), latest) if entry else History(0, False)
        content, meta = history.content, history.meta
        if not content and (earlier := ledger.decode_awaiting(kept.get(key, awaiting), oldest)):
            content, meta = awaited_content(earlier, model), earlier.meta or {}
        if content and not replaces:
            if are_unrelated(content.bag, message.bag) or (meta | (message.meta or {})) != (
                (message.meta or {}) | meta
            ):
                clashes.append(key)
                continue
            message.meta = meta | (message.meta or {}) or None
        if not history.erased:
            kept[key] = ledger.encode_awaiting(time, message)
    store.hold(model.head.cursor.generation, kept, oldest, model.settings.await_max_bytes)
    if clashes:
        log.warning(
            "%s tagged messages, such as %r, have an id that has come with unrelated text or other meta "
            "fields. A label by id is about the one that had it first.",
            f"{len(clashes):,}",
            clashes[0].decode(),
        )
