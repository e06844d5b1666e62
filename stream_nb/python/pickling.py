"""What a pickled `Classifier` holds: plain values and snapshots, which a later release can read."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from stream_nb.core.errors import UnknownModel
from stream_nb.core.settings import FEATURE_OPTIONS, ModelOptions
from stream_nb.engine.engine import Engine
from stream_nb.lifecycle.follower import point_at_copy
from stream_nb.lifecycle.snapshot import import_snapshot, snapshot_bytes
from stream_nb.lifecycle.snapshot_file import InMemory
from stream_nb.model.state import read_model
from stream_nb.store.protocol import Store
from stream_nb.store.roles import Role

_KEPT: tuple[Role, ...] = ("current", "candidate", "previous")  # in this order, since the first ends the rest


def lasting_address(url: str | None) -> str | None:
    """A URL that names the same store from any folder. None for a store in memory.

    >>> lasting_address("sqlite:///:memory:"), lasting_address("sqlite:////data/a.db")
    (None, 'sqlite:////data/a.db')
    """
    scheme, _, path = (url or "sqlite:///:memory:").strip().partition(":///")
    if scheme.lower() != "sqlite":
        return url and url.strip()
    return None if path == ":memory:" else f"sqlite:///{Path(path).expanduser().absolute()}"


def plain_options(engine: Engine) -> dict[str, Any]:
    options, seen = engine.options, engine.scorer.model
    if seen and seen.meta.eras:  # it may have followed a `promote`, away from the features that it was given
        options = msgspec.structs.replace(options, stored=options.stored.without(FEATURE_OPTIONS))
    plain: dict[str, Any] = msgspec.to_builtins(options, enc_hook=_plain_number)
    return plain


def options_from(plain: dict[str, Any]) -> ModelOptions:
    return msgspec.convert(plain, ModelOptions, strict=False)


def snapshots_of(store: Store) -> dict[Role, bytes]:
    """The model with its candidate and its previous one. Nothing if there is no model."""
    while generation := _generation(store):
        snapshots = {}
        for role in _KEPT:
            with suppress(UnknownModel):
                snapshots[role] = snapshot_bytes(store.in_role(role))
        if generation == _generation(store):  # or else another thread has switched them meanwhile
            return snapshots
    return {}


def restore(store: Store, snapshots: dict[Role, bytes]) -> None:
    for role, packed in snapshots.items():
        import_snapshot(copy := store.in_role(role), InMemory(packed))
        if role != "current":
            point_at_copy(copy)


def _generation(store: Store) -> str | None:
    try:
        return read_model(store.in_role("current")).head.cursor.generation
    except UnknownModel:
        return None


def _plain_number(value: Any) -> Any:
    """An option may have been given as one of NumPy's scalars."""
    return value.item()
