"""The `stream-nb` command.

`--help` must not wait for NumPy, Kafka and the like, so each command imports those when it runs.
"""

import difflib
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from stream_nb.cli import kafka, learn, life_cycle, measure, models, serve
from stream_nb.cli.exits import closed_pipe_is_no_failure, run

_SECTIONS: dict[str, list[click.Command]] = {
    "Learn and tag": [serve.demo, learn.learn, learn.tag],
    "Run as a service": [kafka.worker, kafka.publish, kafka.dead_letters, serve.serve],
    "Measure": [measure.evaluate, measure.drift, measure.reset_baseline],
    "Review": [learn.suggest, learn.audit],
    "Manage models": [models.create, models.configure, models.info, models.models, models.drop],
    "See and undo what was learned": [life_cycle.records, life_cycle.revert, life_cycle.erase],
    "Change a model's features": [
        life_cycle.rebuild,
        measure.compare,
        life_cycle.promote,
        life_cycle.rollback,
    ],
    "Maintain a model": [
        models.merge_labels,
        models.tune,
        models.prune,
        models.verify,
        models.export,
        models.import_,
    ],
}


class _Root(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self.commands and not ctx.resilient_parsing:
            close = difflib.get_close_matches(args[0], self.commands, n=1)
            ctx.fail(f"No such command {args[0]!r}." + (f" Did you mean {close[0]!r}?" if close else ""))
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, commands in _SECTIONS.items():
            rows = [(str(one.name).ljust(width), one.get_short_help_str(200)) for one in commands]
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
    commands=[one for commands in _SECTIONS.values() for one in commands],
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
