"""The `stream-nb` command.

`--help` imports every command module, so each one imports NumPy, Kafka and the like inside its commands.
"""

import difflib
import importlib
from collections.abc import Sequence
from keyword import iskeyword
from typing import Any, NoReturn

import click

from stream_nb.cli.exits import closed_pipe_is_no_failure, run

# Heading -> command -> the module that defines it, under the command's name as Python can spell it.
_COMMANDS = {
    "Learn and tag": {"demo": "serve", "learn": "learn", "tag": "tag"},
    "Run as a service": dict.fromkeys(["worker", "publish", "dead-letters"], "kafka") | {"serve": "serve"},
    "Measure": dict.fromkeys(["evaluate", "drift", "reset-baseline"], "measure"),
    "Review": dict.fromkeys(["suggest", "audit"], "review"),
    "Manage models": dict.fromkeys(["create", "configure", "info", "models", "drop"], "models"),
    "See and undo what was learned": dict.fromkeys(["records", "revert", "erase"], "life_cycle"),
    "Change a model's features": dict.fromkeys(["rebuild", "compare", "promote", "rollback"], "life_cycle")
    | {"compare": "measure"},
    "Maintain a model": dict.fromkeys(
        ["merge-labels", "tune", "prune", "verify", "export", "import"], "models"
    ),
}
_MODULES = {name: module for commands in _COMMANDS.values() for name, module in commands.items()}


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"{__name__}.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_") + "_" * iskeyword(cmd_name))
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not ctx.resilient_parsing:
            close = difflib.get_close_matches(args[0], _MODULES, n=1)
            ctx.fail(f"No such command {args[0]!r}." + (f" Did you mean {close[0]!r}?" if close else ""))
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for heading, names in _COMMANDS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            rows = [(name.ljust(width), c.get_short_help_str(200)) for name, c in commands.items() if c]
            with formatter.section(heading):
                formatter.write_dl(rows)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with closed_pipe_is_no_failure():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        with closed_pipe_is_no_failure():
            super().invoke(ctx)

    def main(self, args: Sequence[str] | None = None, *rest: Any, **extra: Any) -> NoReturn:
        parse_and_invoke = super().main
        extra["standalone_mode"] = False
        run(lambda: parse_and_invoke(args, *rest, **extra))


@click.group(
    "stream-nb",
    cls=_Root,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Options follow the command; see `stream-nb COMMAND --help`. Exit codes: 0 done, 1 failed, "
    "2 wrong usage, 3 done with some records rejected.",
)
@click.version_option(package_name="stream-nb", message="%(package)s %(version)s")
def main() -> None:
    """Online Naive Bayes text classification, on files or on Kafka and Redis.

    \b
      stream-nb learn tickets.csv
      stream-nb tag --text "my card was charged twice"
    """
