"""The `stream-nb` command, and how it ends: with one line for an error, and an exit code.

`--help` must not wait for NumPy, Kafka and the like, so each command imports those when it runs.
"""

import difflib
import io
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

import click

from stream_nb.cli import kafka, learn, life_cycle, measure, models, serve, team
from stream_nb.cli.console import notice, silence, warn_on_stderr
from stream_nb.core.errors import InvalidSetting, StreamNBError, WrongValue, flag

FAILED = 1
WRONG_USAGE = 2
# As a shell reports a program that the signal ended.
INTERRUPTED = 128 + signal.SIGINT
PIPE_CLOSED = 128 + 13

_SECTIONS: dict[str, list[click.Command]] = {
    "Learn and tag": [serve.demo, learn.learn, learn.tag],
    "Run as a service": [kafka.worker, kafka.publish, kafka.dead_letters, serve.serve],
    "Measure": [measure.evaluate, measure.drift, measure.reset_baseline],
    "Review": [learn.suggest, learn.audit],
    "Work in a team": [team.token, team.people, team.log],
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
        with _closed_pipe_is_no_failure():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        with _closed_pipe_is_no_failure():
            super().invoke(ctx)

    def main(self, args: Sequence[str] | None = None, *rest: Any, **extra: Any) -> NoReturn:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # for labels that the terminal cannot spell
        try:
            with warn_on_stderr():
                code = _exit_code(partial(super().main, args, *rest, **extra | {"standalone_mode": False}))
            sys.stdout.flush()
        except BrokenPipeError:
            silence(sys.stdout)
            code = PIPE_CLOSED
        except KeyboardInterrupt:
            code = INTERRUPTED
        except OSError as error:
            silence(sys.stdout)
            code = _fail(FAILED, f"Cannot write the output: {error.strerror}.")
        sys.exit(code)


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


@contextmanager
def _closed_pipe_is_no_failure() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise click.exceptions.Exit(PIPE_CLOSED) from None


def _exit_code(command: Callable[[], object]) -> int:
    try:
        code = command()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return WRONG_USAGE
    except click.UsageError as error:
        hint = f" See `{error.ctx.command_path} --help`." if error.ctx else ""
        return _fail(WRONG_USAGE, error.format_message(), hint)
    except click.ClickException as error:
        return _fail(error.exit_code, error.format_message())
    except click.Abort as abort:
        return INTERRUPTED if isinstance(abort.__cause__, KeyboardInterrupt) else _fail(FAILED, "Cancelled.")
    except WrongValue as error:
        return _fail(WRONG_USAGE, error.detail(flag))
    except StreamNBError as error:
        return _fail(WRONG_USAGE if isinstance(error, InvalidSetting) else FAILED, str(error))
    except OSError as error:
        path = f"{error.filename}: " if error.filename else ""
        return _fail(FAILED, f"{path}{error.strerror or error}")
    return code if isinstance(code, int) else 0


def _fail(code: int, message: str, hint: str = "") -> int:
    line = " ".join(part.strip() for part in message.splitlines())
    notice(f"Error: {line}{'' if line.endswith(('.', '?', '?)')) else '.'}{hint}")
    return code
