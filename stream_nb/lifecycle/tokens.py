"""Named tokens: who may do what on which models. The register keeps their hashes, as one document."""

import hashlib
import re
import secrets
import time
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal, get_args

import msgspec

from stream_nb.core.errors import InvalidSetting, NothingSelected, WrongValue, shown
from stream_nb.formats.values import iso_time
from stream_nb.lifecycle.tenants import Tenants
from stream_nb.store.damage import decoding
from stream_nb.store.protocol import Store

Role = Literal["tag", "review", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)  # each may do what those before it may

_KEY, _MOST = b"tokens", 5000


class Holder(msgspec.Struct, frozen=True):
    """`models` holds patterns. Whoever has a server's own token, or needs none, has no `name`."""

    name: str | None
    role: Role
    models: tuple[str, ...] = ("*",)
    created: int = 0

    def may(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def sees(self, model: str) -> bool:
        return any(fnmatchcase(model.partition("@")[0], pattern) for pattern in self.models)

    @property
    def sees_all(self) -> bool:
        return "*" in self.models


def digest(token: bytes) -> str:
    """A token is random and long, so a plain hash cannot be searched."""
    return hashlib.sha256(token).hexdigest()


class Tokens:
    def __init__(self, store: Store) -> None:
        self._register = Tenants(store)

    def by_digest(self) -> dict[str, Holder] | None:
        """None if the store has never had a token. Revoking the last one must not open its servers."""
        return _decoded(self._register.read([_KEY])[0])

    def create(self, name: str, role: Role, models: str | Sequence[str] = "*") -> dict[str, str]:
        patterns = (models,) if isinstance(models, str) else tuple(models)
        if not (isinstance(name, str) and re.fullmatch(r"\w[\w.@+\-]{0,63}", name)):
            raise WrongValue(
                "name", f"up to 64 letters, digits and signs of a mail address, not {shown(name)}"
            )
        if role not in ROLES:
            raise WrongValue("role", f"tag, review or admin, not {shown(role)}")
        if not (0 < len(patterns) <= 20 and all(re.fullmatch(r"[\w.*?\-]{1,128}", one) for one in patterns)):
            raise WrongValue("models", f"up to 20 names or patterns such as 'ws-7.*', not {shown(models)}")
        token, holder = (
            "snb_" + secrets.token_urlsafe(32),
            Holder(name, role, patterns, time.time_ns() // 1000),
        )

        def add(holders: dict[str, Holder]) -> dict[str, Holder]:
            if any((one.name or "").casefold() == name.casefold() for one in holders.values()):
                raise InvalidSetting(f"There is a token named {name!r}. Revoke it, or choose another name.")
            if len(holders) >= _MOST:
                raise InvalidSetting(f"A store has at most {_MOST:,} tokens. Revoke one first.")
            return holders | {digest(token.encode()): holder}

        self._change(add)
        return {"name": name, "token": token}

    def revoke(self, name: str) -> dict[str, Any]:
        def remove(holders: dict[str, Holder]) -> dict[str, Holder]:
            if len(others := {key: one for key, one in holders.items() if one.name != name}) == len(holders):
                raise NothingSelected(f"There is no token named {name!r}. See 'stream-nb token list'.")
            return others

        self._change(remove)
        return {"name": name, "revoked": True}

    def list(self) -> list[dict[str, Any]]:
        holders = sorted((self.by_digest() or {}).values(), key=lambda one: one.name or "")
        return [
            {"name": one.name, "role": one.role, "models": list(one.models), "created": iso_time(one.created)}
            for one in holders
        ]

    def _change(self, change: Callable[[dict[str, Holder]], dict[str, Holder]]) -> None:
        self._register.change(_KEY, lambda stored: msgspec.json.encode(change(_decoded(stored) or {})))


def _decoded(stored: bytes) -> dict[str, Holder] | None:
    with decoding("the list of tokens"):
        return msgspec.json.decode(stored, type=dict[str, Holder]) if stored else None
