"""How an option is declared: as an annotated field of the struct that holds its value.

Flags, environment variables, TOML keys, Python's keyword arguments, HTTP's bodies and the manual's tables all
follow from that. The declarations are in `settings` and `services`.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any, Self, get_args

import msgspec

from stream_nb.core.errors import InvalidSetting, flag
from stream_nb.core.option_values import OneOf, Unless, read_option, read_switch

# Options as a user typed them, by their Python names. None means "not given". Each entrance turns them into
# frozen structs, and nothing behind an entrance sees this type.
RawOptions = Mapping[str, Any]


class Group(Enum):
    """Commands take options by the group. A value is the group's heading in `--help`."""

    FIELDS = "Fields of a record (columns, or dotted paths in JSON)"
    FILES = "Files"
    FEATURES = "Features (once the model exists, only `rebuild` changes them)"
    FEEDBACK = "Feedback (stored with the model)"
    SCORING = "Scoring"
    LIMITS = "Limits (past one, the record is rejected)"
    ROUTING = "Tenants and targets"
    DRIFT = "Drift"
    KAFKA = "Kafka"
    WORKER = "Worker"
    OUTPUT = "Output"
    SERVER = "Server"


class Option(msgspec.Struct, frozen=True):
    """`read` checks and converts a value as users spell it, and `shape` stands for that value in help.

    `usual` words the default, where its value would not tell. `page` is where the manual says more.
    `declared` fills in the last four from the field.
    """

    group: Group
    help: str
    read: Callable[[Any], Any] = str
    shape: str = ""
    usual: str = ""
    page: str = ""
    repeatable: bool = False
    flag_only: bool = False  # too risky to hold for every command, so neither a variable nor a file sets it

    name: str = ""
    attribute: str = ""
    type: Any = None
    default: Any = None

    @property
    def is_switch(self) -> bool:
        return self.read is read_switch or (isinstance(self.read, Unless) and self.read.read is read_switch)

    @property
    def is_stored(self) -> bool:
        return self.group in (Group.FEATURES, Group.FEEDBACK, Group.SCORING)

    @property
    def flags(self) -> list[str]:
        """A stored switch can be turned off again."""
        return [flag(self.name), *[flag(f"no_{self.name}")] * (self.is_switch and self.is_stored)]

    @property
    def metavar(self) -> str:
        if self.is_switch:
            return ""
        read, others = (
            (self.read.read, [self.read.word]) if isinstance(self.read, Unless) else (self.read, [])
        )
        return "|".join([*(map(str, read.choices) if isinstance(read, OneOf) else [self.shape]), *others])

    @property
    def shown_default(self) -> str:
        """Empty for an option that does nothing unless it is given."""
        is_idle = self.default is False or self.default in (msgspec.NODEFAULT, ())
        if is_idle or (self.default is None and not isinstance(self.read, Unless)):
            return self.usual
        return self.usual or self.shown(self.default)

    def shown(self, value: Any) -> str:
        """A value as it would be typed."""
        if value is None:
            return self.read.word if isinstance(self.read, Unless) else "off"
        if isinstance(value, bool):
            return "on" if value else "off"
        if isinstance(value, dict):
            return ",".join(f"{label}={share:g}" for label, share in value.items())
        if isinstance(value, list | tuple):
            return ",".join(str(part).lower() if isinstance(part, bool) else str(part) for part in value)
        return format(value, "," if isinstance(value, int) else "g" if isinstance(value, float) else "")

    def value_of(self, typed: Any) -> Any:
        """Raises `WrongValue`."""
        return read_option(self.name, self.read, typed)


@cache
def declared(struct: type[msgspec.Struct], *groups: Group) -> dict[str, Option]:
    """A struct's options by name: all, or those of some groups."""
    return {
        field.encode_name: msgspec.structs.replace(
            option,
            name=field.encode_name,
            attribute=field.name,
            type=get_args(field.type)[0],
            default=field.default,
        )
        for field in msgspec.structs.fields(struct)
        for option in getattr(field.type, "__metadata__", ())
        if not groups or option.group in groups
    }


class Options(msgspec.Struct, frozen=True):
    """A struct whose fields are options."""

    @classmethod
    def of(cls, options: RawOptions, **others: Any) -> Self:
        """Reads its own options, and passes over the rest. `others` fill what is not given."""
        own = declared(cls)
        read = {own[name].attribute: own[name].value_of(value) for name, value in given(options, own).items()}
        return cls(**others | read)


def given(options: RawOptions, names: Iterable[str]) -> dict[str, Any]:
    """Those of the named options that have a value. A repeatable flag that was left out is ()."""
    values = {name: options.get(name) for name in names}
    return {
        name: value
        for name, value in values.items()
        if value is not None and not (isinstance(value, tuple) and not value)
    }


def from_environment(option: str) -> tuple[str, str] | None:
    """The option's value, and the variable that gave it or named its file."""
    name = "STREAM_NB_" + option.upper().replace("-", "_")
    value, path = os.environ.get(name), os.environ.get(f"{name}_FILE")
    if value and path:
        raise InvalidSetting(f"Both {name} and {name}_FILE are set. Unset one of them.")
    if path:
        name += "_FILE"
        value = read_text(path, f"the file that {name} names").strip()
        if not value:
            raise InvalidSetting(f"The file that {name} names is empty. Fill it, or unset the variable.")
    return (value, name) if value else None


def read_text(path: str, what: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InvalidSetting(f"Cannot read {what}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise InvalidSetting(f"Cannot read {what}: it is not UTF-8. Save it as UTF-8.") from None
