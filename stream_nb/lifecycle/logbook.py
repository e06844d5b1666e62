"""Who erased, reverted, switched, configured or dropped a model, and when.

The register keeps it, so it outlives the model. It holds counts and the names of options, and never their
values, which could be a customer's name.
"""

import getpass
import logging
import time
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from stream_nb.core.errors import StreamNBError
from stream_nb.formats.values import iso_time
from stream_nb.lifecycle.tenants import Tenants
from stream_nb.store.damage import decoding
from stream_nb.store.protocol import Store

KEPT = 100  # entries for each model

log = logging.getLogger(__name__)


def write(
    store: Store,
    by: str | None,
    action: str,
    options: Iterable[str] = (),
    result: Mapping[str, Any] | None = None,
) -> None:
    """The work is done by now, so a failure here is only logged. Without `by`, it is this machine's user."""
    by = by or _local_user()
    counts = {
        name: value for name, value in (result or {}).items() if type(value) is int and name != "version"
    }
    entry = {"ts": iso_time(time.time_ns() // 1000), "by": by, "action": action}
    entry |= {} if store.role == "current" else {"action": f"{action} {store.role}"}
    new = {**entry, "options": sorted(options), "counts": counts}
    try:
        Tenants(store).change(
            _key(store), lambda stored: msgspec.json.encode([new, *_decoded(stored)][:KEPT])
        )
    except StreamNBError as error:
        log.warning("Cannot write the log of model %r: %s", store.name, error)


def read(store: Store) -> list[dict[str, Any]]:
    """Newest first."""
    return _decoded(Tenants(store).read([_key(store)])[0])


def _local_user() -> str:
    """No token's name has a colon."""
    try:
        return f"local:{getpass.getuser()}"
    except (KeyError, OSError):  # a container's user may have no name
        return "local:unknown"


def _key(store: Store) -> bytes:
    return b"log/" + store.name.encode()


def _decoded(stored: bytes) -> list[dict[str, Any]]:
    with decoding("its log"):
        return msgspec.json.decode(stored or b"[]", type=list[dict[str, Any]])
