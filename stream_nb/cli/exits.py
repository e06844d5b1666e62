"""How a command ends: one line for an error, and an exit code."""

import io
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import click

from stream_nb.cli.console import notice, warn_on_stderr
from stream_nb.core.errors import InvalidSetting, StreamNBError, WrongValue, flag

FAILED = 1
WRONG_USAGE = 2
SOME_REJECTED = 3
# As a shell reports a program that the signal ended.
INTERRUPTED = 128 + signal.SIGINT
PIPE_CLOSED = 128 + 13


@contextmanager
def closed_pipe_is_no_failure() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise click.exceptions.Exit(PIPE_CLOSED) from None


def run(command: Callable[[], object]) -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for labels that the terminal has no letters for
    try:
        with warn_on_stderr():
            code = _exit_code(command)
        sys.stdout.flush()
    except BrokenPipeError:
        code = _drop_output(PIPE_CLOSED)
    except KeyboardInterrupt:
        code = INTERRUPTED
    except OSError as error:
        notice(f"Error: Cannot write the output: {error.strerror}.")
        code = _drop_output(FAILED)
    sys.exit(code)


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


def _drop_output(code: int) -> int:
    # Python flushes standard output again as it exits, and would print that failure.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return code
