"""The commands for a team: `token`, `people` and `log`."""

from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.command import CommandGroup, command, opened, whole_store
from stream_nb.cli.console import Columns, answer, notice
from stream_nb.cli.options import Flag, json_option
from stream_nb.core.options import RawOptions

if TYPE_CHECKING:
    from stream_nb.lifecycle.tokens import Role, Tokens


@click.group(cls=CommandGroup)
def token() -> None:
    """Give people and programs their own access to `serve`."""


def _tokens(options: RawOptions) -> "Tokens":
    from stream_nb.lifecycle.tokens import Tokens

    return Tokens(whole_store(options))


@token.command("create", examples="stream-nb token create ann --role review --models 'ws-7.*'")
@click.argument("name")
@click.option(
    "--role",
    cls=Flag,
    flag_only=True,
    type=click.Choice(["tag", "review", "admin"]),
    required=True,
    help="tag only asks. review also labels, searches and undoes its own labels. admin does everything.",
)
@click.option(
    "--models", metavar="PATTERN", multiple=True, cls=Flag, flag_only=True, help="Only these. Repeatable."
)
@json_option
def _create(name: str, role: "Role", models: tuple[str, ...], json: bool, **options: Any) -> None:
    """Make a token, and show it once.

    From the first one on, every server on this store needs a token.
    """
    made = _tokens(options).create(name, role, models or "*")
    notice(f"This is the token of {name!r}. The store keeps only its hash, so it cannot be shown again.")
    answer(json, made, made["token"])


@token.command("list", examples="stream-nb token list")
@json_option
def _list(json: bool, **options: Any) -> None:
    """List the tokens' names, roles and models."""
    found = _tokens(options).list()
    rows = [[one["name"], one["role"], " ".join(one["models"]), one["created"][:10]] for one in found]
    answer(json, found, *_table(["NAME", "ROLE", "MODELS", "CREATED"], rows, "There are no named tokens."))


@token.command("revoke", examples="stream-nb token revoke ann")
@click.argument("name")
@json_option
def _revoke(name: str, json: bool, **options: Any) -> None:
    """End a token, on every server within five seconds. Its labels stay."""
    answer(json, _tokens(options).revoke(name), f"Revoked the token of {name!r}.")


@command(examples="stream-nb people --model tickets")
@json_option
def people(json: bool, **options: Any) -> None:
    """Count each person's labels, and those that others corrected."""
    found = opened(options).people()
    rows = [[one["name"], f"{one['labels']:,}", f"{one['corrected']:,}"] for one in found]
    answer(json, found, *_table(["NAME", "LABELS", "CORRECTED"], rows, "No label has a giver's name."))


@command(examples="stream-nb log --model tickets")
@json_option
def log(json: bool, **options: Any) -> None:
    """Show who erased, reverted, switched, configured or dropped a model."""
    found, rows = opened(options).log(), []
    for one in found:
        details = [*one["options"], *(f"{number:,} {name}" for name, number in one["counts"].items())]
        rows.append([one["ts"][:19].replace("T", " "), one["by"], one["action"], ", ".join(details)])
    answer(json, found, *_table(["TIME (UTC)", "BY", "ACTION", "DETAILS"], rows, "The log is empty."))


def _table(header: list[str], rows: list[list[str]], if_empty: str) -> list[str]:
    return Columns().lines([header, *rows]) if rows else [if_empty]
