"""Results for standard output; notices, logs and progress for standard error, without secrets."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

import click
import msgspec

from stream_nb.core.progress import Progress

SOME_REJECTED = 3  # the exit code

_WORD = re.compile(r"\S+")
# The atomic group and the bound keep a long word from taking quadratic time.
_URL_LOGIN = re.compile(r"((?>.*?://(?!/))).*@")
_SECRET_PAIR = re.compile(r"((?:password|secret|token|jaas)[\w.-]{0,100}=).+", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_CONTROL_IN_LINES = re.compile(rf"(?!\r?\n){_CONTROL.pattern}")
_bars: list[Any] = []


def redact(text: str) -> str:
    """
    >>> redact("No store at redis://me:p@ss/w@db:6379 with sasl_plain_password=abc")
    'No store at redis://***@db:6379 with sasl_plain_password=***'
    """
    return _WORD.sub(lambda word: _without_secrets(word[0]), text)


def _without_secrets(word: str) -> str:
    if login := _URL_LOGIN.match(word):
        word = f"{login[1]}***@{word[login.end() :]}"
    return _SECRET_PAIR.sub(r"\1***", word)


def printable(text: str) -> str:
    r"""Users' text on one line, unable to drive the terminal.

    >>> print(printable("two\nlines\x1b[2J"))
    two\nlines\x1b[2J
    """
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def say(*lines: str) -> None:
    """Print lines of a result."""
    _clear_bars()
    for line in lines:
        click.echo(printable(line))


def print_json(*values: object) -> None:
    """Print each result as one line of JSON, which cannot drive the terminal either."""
    lines = (msgspec.json.encode(value).decode() for value in values)
    write("".join(_CONTROL.sub(_json_escape, line) + "\n" for line in lines).encode())


def answer(as_json: bool, result: object, *lines: str, notices: Iterable[str] = ()) -> None:
    """Print a command's result, as JSON or in these words."""
    for sentence in notices:
        notice(sentence)
    if as_json:
        print_json(result)
    else:
        say(*lines)


def _json_escape(control: re.Match[str]) -> str:
    return f"\\u{ord(control[0]):04x}"


def write(output: bytes) -> None:
    """Print part of a result at once, in UTF-8 whatever the locale. It cannot drive a terminal."""
    if sys.stdout.isatty():
        output = _CONTROL_IN_LINES.sub(_json_escape, output.decode()).encode()
    _clear_bars()
    click.echo(output, nl=False)


def _clear_bars() -> None:
    for bar in _bars:
        bar.clear()


def notice(line: str) -> None:
    """Print one line beside the result. If nobody reads these any more, the work still goes on."""
    _clear_bars()
    try:
        click.echo(printable(redact(line)), err=True)
    except BrokenPipeError:
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    """Python flushes a broken stream again as it exits, and would print that failure."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def ask(question: str, otherwise: str = "Nothing was changed") -> None:
    """Ends the command on anything but a yes, which includes the end of the input."""
    click.echo(f"{printable(question)} [y/N] ", err=True, nl=False)
    reply = sys.stdin.readline()
    if not (reply and sys.stdin.isatty()):
        click.echo(err=True)
    if reply.strip().lower() not in ("y", "yes"):
        raise click.ClickException(f"{otherwise}. Answer y, or give --yes, to go ahead.")


def count(number: int, noun: str, plural: str | None = None) -> str:
    """
    >>> count(1, "record"), count(1200, "class", "classes")
    ('1 record', '1,200 classes')
    """
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def shortened(text: str, most: int) -> str:
    from wcwidth import width  # slow to import, and only tables need it

    if len(text) <= most and width(text) <= most:
        return text
    return next(text[:end] for end in range(most, -1, -1) if width(text[:end]) < most) + "…"


def excerpt(text: str) -> str:
    """The start of a text, for a table's cell."""
    return shortened(printable(" ".join(text[:400].split())), 60)


class Columns:
    """Lines of aligned cells. Widths only grow, so that rows can be printed as they come.

    >>> Columns(right={1}).lines([["class", "n"], ["ham", "120"]])
    ['class    n', 'ham    120']
    """

    def __init__(self, right: Iterable[int] = ()) -> None:
        self._right = set(right)
        self._widths: list[int] = []

    def lines(self, rows: Sequence[Sequence[str]]) -> list[str]:
        from wcwidth import ljust, rjust, width

        rows = [list(map(printable, row)) for row in rows]
        widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
        self._widths = list(map(max, widths, self._widths or widths))
        pads = [(rjust if index in self._right else ljust, size) for index, size in enumerate(self._widths)]
        padded = ((pad(cell, size) for cell, (pad, size) in zip(row, pads, strict=True)) for row in rows)
        return ["  ".join(row).rstrip() for row in padded]


@contextmanager
def progress(title: str, total: int | None = None, unit: str = " records") -> Iterator[Callable[[int], Any]]:
    """Yield `advance(n)`. The bar appears on a terminal, once the work has taken half a second."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {elapsed}<{remaining}" if unit == "%" else None
    options: dict[str, Any] = {"unit": unit, "unit_scale": True, "bar_format": layout}
    with tqdm(desc=printable(title), total=total, delay=0.5, leave=False, **options) as bar:
        _bars.append(bar)
        try:
            yield bar.update
        finally:
            _bars.pop()


@contextmanager
def tuning_progress() -> Iterator[Callable[[float], None]]:
    """Yield `advance(share)`, for work that adds up to 1."""
    with progress("Tuning", 100, "%") as advance:
        done = 0.0

        def advance_by(share: float) -> None:
            nonlocal done
            before, done = done, min(done + 100 * share, 100)
            advance(int(done) - int(before))

        yield advance_by


def stage_bars(title: str | None = None) -> Progress:
    """A bar for each stage of work on a ledger. `title` replaces the stages' own."""
    return Progress(lambda stage, total: progress(title or stage, total), tuning_progress)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notice(f"Warning: {record.getMessage()}")


_NOTICES = _Notices(logging.WARNING)


@contextmanager
def warn_on_stderr() -> Iterator[None]:
    """Show the core's warnings as notices, unless the command goes on to `log_to_stderr`."""
    core = logging.getLogger("stream_nb")
    core.addHandler(_NOTICES)
    try:
        yield
    finally:
        core.removeHandler(_NOTICES)


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def log_to_stderr(level: str = "info") -> None:
    """Timestamped logs for a command that keeps running. Libraries log only warnings and errors."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Redacting("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("stream_nb").removeHandler(_NOTICES)
    logging.getLogger("stream_nb").setLevel(level.upper())
