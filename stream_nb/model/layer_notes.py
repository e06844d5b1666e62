"""A layer in the store: its bytes in parts among the notes, named by the model's tuning.

The parts are written first, and one commit then names them. Until it does, the last layer stays in force.
"""

import secrets
from collections.abc import Callable
from contextlib import suppress
from zipfile import BadZipFile

from msgspec import DecodeError

from stream_nb.core.errors import DamagedModel
from stream_nb.maths.layer.fitted import Layer
from stream_nb.model.catalogue import LAYER_PARTS, LAYERS
from stream_nb.model.meta import Meta, StoredLayer
from stream_nb.model.state import read_model
from stream_nb.store.damage import damaged
from stream_nb.store.protocol import ABSENT, Entries, Store

PREFIX = LAYER_PARTS.key
INDEX = LAYERS.key  # lists every layer that may have parts, so that none is left behind

_PART_BYTES = 2**20

Put = Callable[[Entries], None]


def part_keys(stored: StoredLayer) -> list[bytes]:
    return [b"%b%b/%d" % (PREFIX, stored.name.encode(), at) for at in range(0, stored.bytes, _PART_BYTES)]


def index_of(*layers: StoredLayer) -> Entries:
    return {INDEX: LAYERS.encode(list(layers))}


def write_layer(store: Store, layer: Layer, put: Put) -> StoredLayer:
    data = layer.encode()
    stored = StoredLayer(secrets.token_hex(6), len(data))
    put(index_of(*(LAYERS.read(store) or ()), stored))
    for at, key in enumerate(part_keys(stored)):
        put({key: data[at * _PART_BYTES : (at + 1) * _PART_BYTES]})
    return stored


def read_parts(store: Store, stored: StoredLayer) -> Entries | None:
    """None if a part is missing, as it is once a later refit has cleared this layer away."""
    parts = {key: store.fixed_note(key) for key in part_keys(stored)}
    return parts if all(parts.values()) else None


def read_layer(store: Store, stored: StoredLayer) -> Layer | None:
    if (parts := read_parts(store, stored)) is None:
        return None
    try:
        return Layer.decode(b"".join(parts.values()))
    except (BadZipFile, DecodeError, EOFError, KeyError, TypeError, ValueError):
        raise damaged("its layer") from None


def is_layer_sound(store: Store) -> bool:
    """Whether the layer that the model names, if any, can be read."""
    tried = None
    while (stored := named_layer(read_model(store).meta)) and stored != tried:
        with suppress(DamagedModel):
            if read_layer(store, tried := stored):
                return True
    return stored is None


def named_layer(meta: Meta) -> StoredLayer | None:
    return meta.tuning.layer.stored if meta.tuning and meta.tuning.layer else None


def clear_layers(store: Store, but: StoredLayer | None, put: Put) -> None:
    kept = [but] if but else []
    if (listed := LAYERS.read(store) or []) != kept:
        put(
            {key: ABSENT for stored in listed if stored != but for key in part_keys(stored)} | index_of(*kept)
        )
