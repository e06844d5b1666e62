"""The register of tenants: which models each has, which have left for good, and how far each has learned.

It is the `positions` table of one hidden, empty model. So it has commits and preconditions on every store.
The named tokens and each model's log are kept there too.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

import msgspec

from stream_nb.core.errors import InvalidRecord, UnknownModel
from stream_nb.core.settings import Choices
from stream_nb.learning.committer import Committer, Wait, wait_briefly
from stream_nb.model.creation import ensure_model
from stream_nb.model.state import Model
from stream_nb.store.damage import decoding
from stream_nb.store.protocol import ABSENT, REGISTER, Commit, Entries, Store
from stream_nb.store.rows import counter

REACHED = b"reached/"  # then a route, a topic, a partition and a model

_MODELS, _STEP = counter(b"models"), 5000


class Tenant(msgspec.Struct, omit_defaults=True):
    models: list[str] = []
    is_gone: bool = False


class Tenants:
    """Safe to share between threads. Reading makes no register."""

    def __init__(self, store: Store, wait: Wait = wait_briefly) -> None:
        self.store = store.sibling(REGISTER)
        self._committer = Committer(self.store, wait)

    def create(self) -> Model:
        return self._committer.patiently(ensure_model, self.store, Choices.of({"likelihood": "multinomial"}))

    def read(self, keys: Sequence[bytes]) -> list[bytes]:
        try:
            steps = (keys[start : start + _STEP] for start in range(0, len(keys), _STEP))
            return [
                one
                for some in steps
                for one in self._committer.read({"positions": some})[1].values["positions"]
            ]
        except UnknownModel:
            return [ABSENT] * len(keys)

    def scan(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        with suppress(UnknownModel):
            for entries in self.store.scan("positions"):
                yield from (pair for pair in entries.items() if pair[0].startswith(prefix))

    def write(self, entries: Entries, assumes: Entries | None = None, more_models: int = 0) -> bool:
        """False if an assumption no longer holds."""
        try:
            generation = self._committer.read({})[0].head.cursor.generation
        except UnknownModel:
            self.create()
            generation = self._committer.read({})[0].head.cursor.generation
        commit = Commit(generation=generation, time=self._committer.now(), frees=True)
        commit.assumes, commit.writes = {"positions": assumes or {}}, {"positions": entries}
        commit.counters = {_MODELS: more_models} if more_models else {}
        return self._committer.apply(commit)

    def change(self, key: bytes, change: Callable[[bytes], bytes]) -> None:
        """Calls `change` again if another process writes in between."""
        while not self.write({key: change(stored := self.read([key])[0])}, {key: stored}):
            pass

    def look_up(self, names: Iterable[str]) -> dict[str, Tenant]:
        names = list(names)
        return dict(zip(names, map(_decoded, self.read(list(map(_key, names)))), strict=True))

    def admit(self, name: str, model: str, most: int) -> bool:
        """Enters the model. False if it or its tenant has left. Raises `InvalidRecord` past the limit."""
        while True:
            stored, own = self.read([_key(name), _key(model)])
            if (tenant := _decoded(stored)).is_gone or _decoded(own).is_gone:
                return False
            if model in tenant.models:
                return True
            if (seen := self._committer.last_read) and seen.count(_MODELS) >= most:
                message = f"The store has {most:,} routed models, and {model!r} would be one more."
                raise InvalidRecord("max_models", message, option="max_models")
            if self._swap(name, stored, Tenant([*tenant.models, model])):
                return True

    def models(self) -> Iterator[str]:
        return (model for _, stored in self.scan(b"tenant/") for model in _decoded(stored).models)

    def family(self, name: str) -> tuple[str, list[str]]:
        """The tenant that has this name or this model, and its models. Any other name stands alone."""
        starts = [name[:at] for at, character in enumerate(f"{name}.") if character == "." and at]
        for tenant, found in self.look_up(starts).items():
            if found.models and name in (tenant, *found.models):
                return tenant, found.models
        return name, [name]

    def remove(self, name: str, models: Collection[str] = (), forever: bool = False) -> None:
        """Takes these models of the tenant out. With `forever`, no route makes another under that name."""
        while True:
            (stored,) = self.read([_key(name)])
            old = _decoded(stored)
            new = Tenant([one for one in old.models if one not in models], forever or old.is_gone)
            if new == old or self._swap(name, stored, new):
                return

    def forget_offsets(self, models: Iterable[str]) -> None:
        """Or a learner would take a dropped model for one that the store has lost."""
        names = {one.encode() for one in models}
        keys = [key for key, _ in self.scan(REACHED) if key.rpartition(b"/")[2] in names]
        for start in range(0, len(keys), _STEP):
            self.write(dict.fromkeys(keys[start : start + _STEP], ABSENT))

    def lift(self, model: str) -> None:
        """A model that is made by name lets its tenant be learned again."""
        for name in dict.fromkeys([model, model.rpartition(".")[0] or model]):
            (stored,) = self.read([_key(name)])
            if _decoded(stored).is_gone:
                self._swap(name, stored, Tenant(_decoded(stored).models))

    def _swap(self, name: str, stored: bytes, new: Tenant) -> bool:
        value, more = (
            ABSENT if new == Tenant() else msgspec.json.encode(new),
            len(new.models) - len(_decoded(stored).models),
        )
        return self.write({_key(name): value}, {_key(name): stored}, more)


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


def as_pattern(name: str) -> str:
    """
    >>> as_pattern("ws-{workspace}")
    'ws-*'
    """
    return re.sub(r"\{[^{}]*\}", "*", name)


def models_in(store: Store, pattern: str = "*") -> list[str]:
    return [name for name in store.models() if fnmatchcase(name, pattern)]


def drop_tenants(store: Store, names: Sequence[str], forever: bool) -> list[str]:
    """A tenant's name stands for all its models. Returns those that were dropped."""
    tenants, leaving = Tenants(store), dict[str, list[str]]()
    for name in names:
        tenant, models = tenants.family(name)
        leaving.setdefault(tenant, []).extend(models if name == tenant else [name])
        if forever:  # first, so that no learner makes a model again in between
            tenants.remove(name, forever=True)
    dropped = list(dict.fromkeys(model for models in leaving.values() for model in models))
    tenants.forget_offsets(dropped)
    for model in dropped:
        store.sibling(model).drop()
    for tenant, models in leaving.items():
        tenants.remove(tenant, models)
    return dropped


def _key(name: str) -> bytes:
    return b"tenant/" + name.encode()


def _decoded(stored: bytes) -> Tenant:
    with decoding("the register of tenants"):
        return msgspec.json.decode(stored or b"{}", type=Tenant)
