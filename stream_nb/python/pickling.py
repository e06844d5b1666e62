"""What a pickle holds: plain values and snapshots, which a later release can read, and no password."""

import hashlib
import hmac
import multiprocessing
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import msgspec

from stream_nb.core.errors import InvalidSetting, UnknownModel
from stream_nb.core.options import from_environment
from stream_nb.core.settings import FEATURE_OPTIONS
from stream_nb.engine.engine import Engine
from stream_nb.lifecycle.follower import point_at_copy
from stream_nb.lifecycle.snapshot import import_snapshot, snapshot_bytes
from stream_nb.lifecycle.snapshot_file import InMemory
from stream_nb.model.state import read_model
from stream_nb.store.protocol import Role, Store

_KEPT: tuple[Role, ...] = ("current", "candidate", "previous")  # in this order, since the first ends the rest
_LOGIN = re.compile(r"^(\s*[\w+]+://)?(?:[^?]*|[^=]*)@")
_SECRET_NAME = re.compile("password|secret|token|credential", re.IGNORECASE)
_KEY_BYTES = 32
_PADDED = 256  # bytes; a sealed URL has a multiple of it, so that it does not tell a password's length


class Address(str):
    """A store's URL. Both libraries print an estimator's parameters, so this prints without its secrets.

    >>> url = Address("redis://ann:secret@host:6379/0?sentinel_password=other")
    >>> url, f"{url}", "secret" in url
    ('redis://***@host:6379/0?***', 'redis://***@host:6379/0?***', True)
    """

    def __str__(self) -> str:
        if self.strip().lower().startswith("sqlite:"):
            return self[:]
        return re.sub(r"(?s)\?.*", "?***", re.sub(r"(?s)^(\s*[\w+]+://)?.*@", r"\1***@", self[:]))

    def __repr__(self) -> str:
        return repr(str(self))

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce_ex__(self, protocol: object) -> tuple[type[str], tuple[str]]:
        return str, (without_secrets(self[:]),)


def without_secrets(url: str) -> str:
    """
    >>> without_secrets("redis+sentinel://ann:p@ss@a,b/main?sentinel_password=x@y&db=2")
    'redis+sentinel://a,b/main?db=2'
    """
    if url.strip().lower().startswith("sqlite:"):
        return url
    place, _, query = _LOGIN.sub(r"\1", url).partition("?")
    kept = "&".join(
        pair for pair in query.split("&") if not _SECRET_NAME.search(unquote(pair.partition("=")[0]))
    )
    return f"{place}?{kept}" if kept else place


def sealed(url: str | None) -> dict[str, Any]:
    """A URL without its secrets, and the whole one encrypted for the workers of a process pool.

    The key is `multiprocessing`'s: random bytes that a program hands to the processes it starts, and never
    writes down. Any other process that loads the pickle lacks it.
    """
    if url is None or (public := without_secrets(url[:])) == url:
        return {"store": url and url[:]}
    key, whole = multiprocessing.current_process().authkey, url.encode()
    if len(key) < _KEY_BYTES:  # the program has chosen it, so it might be guessed
        return {"store": public, "sealed": b""}
    whole += b" " * (-len(whole) % _PADDED)
    check = hmac.digest(key, whole, "sha256")
    return {"store": public, "sealed": check + _masked(whole, key + check)}


def unsealed(state: Mapping[str, Any]) -> str | None:
    """The URL that was given to `sealed`, or else the same store's in the environment."""
    public: str | None = state["store"]
    if public is None or "sealed" not in state:
        return public
    key, check = multiprocessing.current_process().authkey, state["sealed"][:_KEY_BYTES]
    whole = _masked(state["sealed"][_KEY_BYTES:], key + check)
    if hmac.compare_digest(check, hmac.digest(key, whole, "sha256")):
        return whole.decode().rstrip()
    url, _ = from_environment("store") or ("", "")
    # Another store's URL would lead to another model, and its password must not go to this server.
    if _place(without_secrets(url)) != _place(public):
        raise InvalidSetting(
            f"This pickle uses the store at {public}, and does not hold its password. Set STREAM_NB_STORE "
            "to that URL with the password in it, and load the pickle again."
        )
    return url


def _masked(data: bytes, seed: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(data, hashlib.shake_256(seed).digest(len(data)), strict=True))


def _place(url: str) -> str:
    return re.sub(r"(:6379)?(/0?)?(?=\?|$)", "", url.strip())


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
    options, seen = engine.options, engine.last_tagged_with
    if seen and seen.meta.eras:  # it may have followed a `promote`, away from the features that it was given
        options = msgspec.structs.replace(options, stored=options.stored.without(FEATURE_OPTIONS))
    # An option may have been given as one of NumPy's scalars.
    plain: dict[str, Any] = msgspec.to_builtins(options, enc_hook=lambda number: number.item())
    return plain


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
