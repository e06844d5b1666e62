"""Which models a record belongs to: --model with fields in braces, --target and --multi-target. Pure."""

import hashlib
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from stream_nb.core.errors import InvalidRecord, InvalidSetting, WrongValue, shown
from stream_nb.core.paths import path_getter
from stream_nb.core.services import Routing
from stream_nb.formats import values
from stream_nb.formats.files.layout import folded
from stream_nb.store.protocol import name_and_role

_LONGEST = 48  # characters of a value that stand in a name as they are
_HASH = 24  # hexadecimal digits, which nobody can make another value give


class Target(NamedTuple):
    field: str
    is_multi: bool


class Route:
    """A *tenant* is the name that the template gives. With targets, it has a model for each.

    >>> route = Route("ws-{workspace}", Routing(target=("team",)))
    >>> [route.tenant_of({"workspace": value}) for value in (7, "aB3x", "bo@example.org")]
    ['ws-7', 'ws-aB3x', 'ws-bo_example_org--bcab8abd827bdcdde4241c4d']
    >>> route.models_of("ws-7")
    {'ws-7.team': Target(field='team', is_multi=False)}
    """

    def __init__(self, template: str, routing: Routing) -> None:
        self.template, self.routing, parts = template, routing, re.split(r"\{([^{}]+)\}", template)
        self._literals, self.fields = parts[::2], parts[1::2]
        self._getters = list(map(path_getter, self.fields))
        self.targets = [Target(name, False) for name in routing.target]
        self.targets += [Target(name, True) for name in routing.multi_target]
        # No value may hold what parts it from the next value or from a target, or start as the register does.
        word = r"\w+" if len(self.fields) > 1 else r"\w+(?:-\w+)*"
        self._is_plain = re.compile(rf"(?!_)(?=.{{1,{_LONGEST}}}\Z){word}").fullmatch
        self._check()

    @staticmethod
    def of(template: str, routing: Routing) -> "Route | None":
        """None for one plain model."""
        is_routed = "{" in template or "}" in template or routing.target or routing.multi_target
        return Route(template, routing) if is_routed else None

    @property
    def pattern(self) -> str:
        """One that the names of all its models match."""
        return "*".join(self._literals) + ".*" * bool(self.targets)

    @property
    def key(self) -> str:
        """What the route's offsets and positions are stored under."""
        return _hashed(repr((self.template, sorted(self.targets))))

    def models_of(self, tenant: str) -> dict[str, Target | None]:
        return {f"{tenant}.{one.field}": one for one in self.targets} or {tenant: None}

    def tenant_of(self, obj: Mapping[str, Any], header: Callable[[str], bytes | None] | None = None) -> str:
        """Raises `InvalidRecord`. A Kafka header stands in for a field that the record lacks."""
        name = self._literals[0]
        for field, get, literal in zip(self.fields, self._getters, self._literals[1:], strict=True):
            if (value := get(obj)) is None and (value := by_any_spelling(obj, field)) is None and header:
                value = (header(field) or b"").decode(errors="surrogateescape")
            name += self._spelled(field, value) + literal
        return name

    def _spelled(self, field: str, value: Any) -> str:
        if type(value) is int and 0 <= value < 10**_LONGEST:
            return str(value)
        if type(value) is not str:
            value = values.scalar(values.sole(field, value))
            if value is not None and not (
                isinstance(value, str) or (type(value) is int and abs(value) < 10**100)
            ):
                raise values.wrong(field, "a string or an integer", value)
        if value is None or not (text := str(value)).strip():
            raise InvalidRecord("missing_tenant", f"The record has no {field}, which names its model.", field)
        if self._is_plain(text):
            return text
        readable = re.sub(r"\W+", "_", text[: _LONGEST - _HASH - 2], flags=re.ASCII)
        return f"{readable}--{_hashed(text)}"

    def _check(self) -> None:
        if not all("-" in between or "." in between for between in self._literals[1:-1]):
            raise InvalidSetting(
                f"Put a dash between the fields of {self.template!r}, so that no two tenants meet."
            )
        if len({one.field for one in self.targets}) < len(self.targets):
            raise InvalidSetting("Give each field once, as --target or as --multi-target.")
        for name in self.models_of(("x" * _LONGEST).join(self._literals)):
            try:
                is_legal = name_and_role(name)[1] == "current" and not name.startswith("_")
            except WrongValue:
                is_legal = False
            if not is_legal:
                expected = (
                    f"letters, digits, dots, dashes and fields in braces, each of which takes {_LONGEST} of"
                )
                raise WrongValue("model", f"{expected} its 128 characters, not {shown(self.template)}")


def by_any_spelling(obj: Mapping[str, Any], name: str) -> Any:
    """The value under a key that differs from the name only as the columns of a table may."""
    wanted = folded(name)
    return next((value for key, value in obj.items() if isinstance(key, str) and folded(key) == wanted), None)


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:_HASH]
