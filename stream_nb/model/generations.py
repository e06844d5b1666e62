"""A model's candidate and previous generations, as `info` shows them."""

from contextlib import suppress
from typing import Any

from stream_nb.errors import UnknownModel
from stream_nb.model.layer_notes import named_layer
from stream_nb.model.state import Model, read_model
from stream_nb.settings import FEATURE_OPTIONS
from stream_nb.store.protocol import Store, Table
from stream_nb.store.roles import ROLES

_SAMPLE = 500  # entries of a table, from which the mean size of all is estimated
_OVERHEAD = 65  # bytes that Redis spends on an entry, besides its key and value; SQLite spends fewer


def describe_generations(store: Store) -> dict[str, dict[str, Any] | None]:
    """By role. None where there is no such generation."""
    described: dict[str, dict[str, Any] | None] = dict.fromkeys(ROLES[1:])
    for role in ROLES[1:] if store.role == "current" else ():
        with suppress(UnknownModel):
            model = read_model(other := store.in_role(role))
            described[role] = {
                "documents": int(model.documents.sum()),
                "vocabulary": model.vocabulary,
                "features": {name: getattr(model.settings, name) for name in FEATURE_OPTIONS},
                "bytes": _estimated_bytes(other, model),
            }
    return described


def _estimated_bytes(store: Store, model: Model) -> int:
    def size_of(table: Table, entries: int) -> float:
        sample = next(filter(None, store.scan(table, _SAMPLE)), {})
        mean = sum(map(len, [*sample, *sample.values()])) / max(len(sample), 1)
        return max(entries, len(sample)) * (mean + _OVERHEAD)

    rows = sum(model.count(name) for name in model.head.counters if name.startswith(b"rows:"))
    layer = named_layer(model.meta)
    return round(size_of("rows", rows) + size_of("ledger", model.ledger_size)) + (layer.bytes if layer else 0)
