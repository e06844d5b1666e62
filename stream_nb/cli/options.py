"""The declared options as flags, and the flags that several commands share. Each is a decorator.

An option that was left out is None, or () if it is repeatable, as `RawOptions` has it.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import click
import msgspec

from stream_nb.cli.command import Flag
from stream_nb.core.errors import WrongValue
from stream_nb.core.options import Group, Option, declared
from stream_nb.core.settings import FileOptions, InputFields, Limits, Settings

F = TypeVar("F", bound=Callable[..., Any])

FIELDS, FILES, LIMITS = declared(InputFields), declared(FileOptions), declared(Limits)
FEATURES, FEEDBACK, SCORING = (declared(Settings, g) for g in (Group.FEATURES, Group.FEEDBACK, Group.SCORING))
READING = FIELDS | FILES | LIMITS
STORED = FEATURES | FEEDBACK | SCORING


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
