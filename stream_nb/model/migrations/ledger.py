"""The step that brings a ledger to format 3."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from stream_nb.core.errors import DamagedModel
from stream_nb.core.progress import Advance
from stream_nb.model import ledger
from stream_nb.model.ledger import Entry
from stream_nb.model.meta import Fields
from stream_nb.model.state import Model
from stream_nb.store.protocol import VERSION_BYTES, Commit, Entries, Store
from stream_nb.text.keys import field_name

CommitWith = Callable[[Callable[[Model], Commit]], None]

_STEP, _STEP_BYTES = 1000, 500_000
_MOST_IN_A_COMMIT = 10_000  # records, which got the commit's time and were born a microsecond apart
_OTHER_NAMES = ("text", "label", "id", "ts")  # a field of such a name was nested, and must not be looked for


def migrate_ledger(store: Store, commit_with: CommitWith, advance: Advance) -> None:
    """Marks undated first labels, gives each record its meta fields, and stores the names of all fields."""
    for entries in store.scan("ledger", _STEP):
        keys, size = [], 0
        for at, (key, stored) in enumerate(entries.items(), 1):
            keys.append(key)
            if (size := size + len(stored)) > _STEP_BYTES or at == len(entries):
                commit_with(partial(_rewrite, store, keys))
                keys, size = [], 0
        advance(len(entries))
    commit_with(_name_the_features)


def _rewrite(store: Store, keys: list[bytes], model: Model) -> Commit:
    old: Entries = {}
    new: Entries = {}
    names: dict[str, str] = {}
    for key, stored in zip(
        keys, store.read({"ledger": keys}, model.head.cursor).values["ledger"], strict=True
    ):
        with suppress(DamagedModel):  # it has gone, or `verify` will name it
            entry = ledger.decode_entry(stored)
            if about := entry.about:
                for fields in (about.meta, *(one.meta for one in about.history)):
                    names |= fields or {}
            if (migrated := _migrated(entry)) != entry:
                old[key], new[key] = stored, stored[:VERSION_BYTES] + ledger.encode(migrated)
    meta = model.meta.but(fields=model.meta.fields.plus(Fields(tuple(names))))
    return model.commit(0, meta, assumes={"ledger": old}, writes={"ledger": new})


def _migrated(entry: Entry) -> Entry:
    """An entry with several labels keeps their order, so none of them is marked as undated."""
    about = entry.about
    if not (about and about.history):
        return replace(
            entry, undated=entry.bag is not None and 0 <= entry.born - entry.ts < _MOST_IN_A_COMMIT
        )
    first = min(about.history, key=lambda one: one.ts)
    is_older = entry.ts == ledger.NEVER or first.ts <= entry.ts
    own = (first.meta if is_older else about.meta) or {}
    return replace(entry, about=replace(about, record_meta=None if own == (about.meta or {}) else own))


def _name_the_features(model: Model) -> Commit:
    numeric, namespaces = model.field_names
    names = numeric, set(map(field_name, namespaces))
    found = Fields((), *(tuple(sorted(some.difference(_OTHER_NAMES))) for some in names))
    return model.commit(0, model.meta.but(fields=model.meta.fields.plus(found)))
