"""Flags for the declared options, and their values from the environment and a TOML file.

An option that was left out is None, or () if it is repeatable, as `RawOptions` has it.
"""

import difflib
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import click
import msgspec

from stream_nb.core.errors import InvalidSetting, WrongValue
from stream_nb.core.options import Group, Option, declared, from_environment, read_text
from stream_nb.core.services import Routing
from stream_nb.core.settings import FileOptions, InputFields, Limits, Settings

F = TypeVar("F", bound=Callable[..., Any])

FIELDS, FILES, LIMITS = declared(InputFields), declared(FileOptions), declared(Limits)
FEATURES, FEEDBACK, SCORING = (declared(Settings, g) for g in (Group.FEATURES, Group.FEEDBACK, Group.SCORING))
ROUTING = declared(Routing)
READING = FIELDS | FILES | LIMITS
STORED = FEATURES | FEEDBACK | SCORING


class Flag(click.Option):
    """An option that `--help` lists under `heading`.

    One that is `flag_only` decides what is lost, so it never comes from the environment or a file.
    """

    def __init__(self, *args: Any, heading: str = "Options", flag_only: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.heading, self.flag_only = heading, flag_only


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def takes(*groups: dict[str, Option], heading: str | None = None) -> Callable[[F], F]:
    """Gives a command these options, as they were typed. Under another `heading`, defaults are not shown."""
    return together(*(_as_flag(option, heading) for group in groups for option in group.values()))


def only(group: dict[str, Option], *names: str) -> dict[str, Option]:
    return {name: group[name] for name in names}


def _as_flag(option: Option, heading: str | None) -> Callable[[F], F]:
    def check(ctx: click.Context, param: click.Parameter, value: Any) -> Any:
        """Before any store or file is touched. A usage error also says where the value came from."""
        try:
            if value not in (None, ()):
                option.value_of(value)
        except WrongValue as error:
            raise click.BadParameter(f"expected {error.expected}.") from None
        return value

    default = "" if heading else option.shown_default
    # A stored option may be a list or a table in a TOML file.
    kind = {"type": click.UNPROCESSED if option.is_stored else str, "metavar": option.metavar}
    attributes: dict[str, Any] = {"is_flag": True, "default": None} if option.is_switch else kind
    return click.option(
        "/".join(option.flags),
        cls=Flag,
        heading=heading or option.group.value,
        help=option.help + " Repeatable." * option.repeatable + f"  [default: {default}]" * bool(default),
        multiple=option.repeatable,
        flag_only=option.flag_only,
        required=option.default is msgspec.NODEFAULT and not option.usual,
        callback=check,
        **attributes,
    )


def listen_address(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[str, int] | None:
    if value is None:
        return None
    match = re.fullmatch(r"([\w.-]+|\[[\w:.%]+\]):(\d{1,5})", value.strip())
    if not match or int(match[2]) > 65535:
        raise click.BadParameter(
            "It takes HOST:PORT, such as 127.0.0.1:9100, or 0.0.0.0:9100 in a container."
        )
    return match[1].strip("[]"), int(match[2])


def switch(*names: str, help: str) -> Callable[[F], F]:
    """One that only a flag can turn on."""
    return click.option(*names, cls=Flag, is_flag=True, flag_only=True, help=help)


json_option = click.option("--json", is_flag=True, help="Print the result as JSON.")
embeddings_option = click.option(
    "--embeddings", metavar="FOLDER", help="A local copy of the model's sentence model."
)


class Supplied(NamedTuple):
    value: Any
    origin: str


def options_of(command: click.Command) -> dict[str, click.Option]:
    """A command's options, by their flags without the leading dashes."""
    options = [p for p in command.params if isinstance(p, click.Option) and p.expose_value]
    return {max(option.opts, key=len).lstrip("-"): option for option in options}


def settable(command: click.Command) -> dict[str, click.Option]:
    """Those that the environment or a file may give."""
    return {key: one for key, one in options_of(command).items() if not getattr(one, "flag_only", False)}


def supplied(ctx: click.Context, path: str | None) -> dict[str, Supplied]:
    """What the environment and the file at `path` give to the running command, by parameter name."""
    in_file = _from_file(ctx, path) if path else {}
    values = {}
    for key, option in settable(ctx.command).items():
        found = _from_environment(key, option)
        if found is None and key in in_file:
            found = Supplied(_as_typed(in_file[key], key, option), f"{key!r} in {path}")
        if found is not None:
            values[option.name] = found
    return values


def _from_environment(key: str, option: click.Option) -> Supplied | None:
    if not (found := from_environment(key)):
        return None
    value, name = found
    if not option.multiple:
        return Supplied(value, name)
    # Only field names are split at commas: other values, such as passwords, may hold them.
    parts = (value.replace(",", "\n") if key.endswith(("-field", "target")) else value).splitlines()
    return Supplied([part.strip() for part in parts if part.strip()], name)


def _from_file(ctx: click.Context, path: str) -> dict[str, Any]:
    """The top level, overlaid by each section on the way to the running command."""
    try:
        table = tomllib.loads(read_text(path, f"the settings file {path}"))
    except tomllib.TOMLDecodeError as error:
        raise InvalidSetting(f"{path} is not valid TOML: {error}. Text values need quotes.") from None
    chain = [ctx]
    while chain[0].parent:
        chain.insert(0, chain[0].parent)
    _check(table, chain[0].command, path, "")
    values: dict[str, Any] = {}
    for depth, step in enumerate(chain):
        table = _dashed(table.get(step.info_name or "", {}) if depth else table)
        children = _children(step.command)
        values |= {key: v for key, v in table.items() if not (key in children and isinstance(v, dict))}
        table = {key: value for key, value in table.items() if isinstance(value, dict)}
    return values


def _dashed(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("_", "-"): value for key, value in table.items()}


def _children(command: click.Command) -> Mapping[str, click.Command]:
    return command.commands if isinstance(command, click.Group) else {}


def _keys(command: click.Command) -> set[str]:
    return set(settable(command)).union(*(_keys(child) for child in _children(command).values()))


def _check(table: dict[str, Any], command: click.Command, path: str, name: str) -> None:
    """Refuse a key that no command under its section takes, whichever command is running."""
    children, keys = _children(command), _keys(command)
    for key, value in _dashed(table).items():
        section = f"{name}.{key}".lstrip(".")
        if key in children and isinstance(value, dict):
            _check(value, children[key], path, section)
        elif key not in keys and isinstance(value, dict) and children:
            raise InvalidSetting(f"{path} has an unknown section [{section}]. {_remedy(key, children)}")
        elif key not in keys and any(key in options_of(one) for one in (command, *children.values())):
            raise InvalidSetting(f"{path} sets {key!r}, which can only be a flag. Give --{key} instead.")
        elif key not in keys:
            where = f" in [{name}]" if name else ""
            raise InvalidSetting(f"{path} has an unknown key {key!r}{where}. {_remedy(key, keys)}")


def _remedy(key: str, known: Iterable[str]) -> str:
    if close := difflib.get_close_matches(key.lower(), known, n=1):
        return f"Did you mean {close[0]!r}?"
    return "Sections are named after commands, and keys after options."


def _as_typed(value: Any, key: str, option: click.Option) -> Any:
    """A TOML value as it would be typed after the flag, so that both are checked alike."""
    if option.multiple and isinstance(value, dict):
        return [f"{name}={_text(part)}" for name, part in value.items()]
    if option.multiple:
        return [_text(part) for part in (value if isinstance(value, list) else [value])]
    if option.type is click.UNPROCESSED and isinstance(value, list | dict):
        return value
    if isinstance(value, dict):
        raise InvalidSetting(f"The setting {key!r} takes one value, not a table.")
    return ",".join(map(_text, value)) if isinstance(value, list) else _text(value)


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
