"""`evaluate`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.command import command, typed
from stream_nb.cli.console import notice, print_json, say
from stream_nb.cli.options import (
    READING,
    STORED,
    json_option,
    takes,
)
from stream_nb.core.errors import InvalidRecord, StreamNBError, flag
from stream_nb.core.settings import (
    FEATURE_OPTIONS,
    FEEDBACK_OPTIONS,
    SCORING_OPTIONS,
    STORED_OPTIONS,
    ModelOptions,
)

if TYPE_CHECKING:
    from stream_nb.cli.reading import InputFiles
    from stream_nb.evaluation.runs import Case, Reject
    from stream_nb.evaluation.scoreboard import Scoreboard

_MATRIX_CLASSES = 8
_PAIRS = 10


@command(
    "evaluate",
    examples="""
    stream-nb evaluate test.csv --report report.html
    stream-nb evaluate history.jsonl --progressive --label-delay 100 --forget-after 5000
    """,
)
@click.argument("file")
@click.option("--progressive", is_flag=True, help="Test each record, then learn it, on a scratch model.")
@click.option(
    "--label-delay",
    metavar="N",
    type=click.IntRange(0),
    help="With --progressive: learn a record only after N more were tested.  [default: 0]",
)
@click.option(
    "--step",
    metavar="N",
    type=click.IntRange(1, 100_000),
    help="With --progressive: test N records at a time.  [default: 1, then 0.2% of the model's records]",
)
@click.option("--report", metavar="FILE.html", help="Also write a report with charts and the worst mistakes.")
@json_option
@takes(READING, STORED)
def evaluate(file: str, report: str | None, json: bool, **options: Any) -> None:
    """Measure how well a model labels a file's records.

    The stored model learns nothing. With --progressive it is not used at all: feature, feedback and scoring
    options then describe the scratch model.
    """
    from stream_nb.cli.reading import InputFiles, without_meta
    from stream_nb.evaluation.report import method_sentence, render

    for name in ("label_delay", "step", *FEEDBACK_OPTIONS):
        if typed(name) and not options["progressive"]:
            raise click.UsageError(f"{flag(name)} needs --progressive.")
    if report:
        _check_report(Path(report), Path(file))
    with InputFiles([file], without_meta(options), labelled=True) as reading:
        board = _run(reading, options)
    name = reading.files[0].name
    if not board.documents:
        raise StreamNBError(f"{name} has no record with content and a human label. Check --label-field.")
    if report:  # first, since the reader of the output may close the pipe
        title = f"Evaluation of {Path(name).name}"
        method = method_sentence(options["model"], options, options["progressive"], flag)
        page = render(board, title, method, progressive=options["progressive"])
        Path(report).write_text(page, encoding="utf-8", errors="replace")
        notice(f"Wrote {report}.")
    if json:
        print_json(board.summary())
    else:
        _show(board.summary())
    reading.finish()


def _check_report(report: Path, file: Path) -> None:
    """Before the work, which may be long. The suffix keeps a slip from overwriting data or a store."""
    if report.suffix.lower() not in (".html", ".htm") or report.resolve() == file.resolve():
        raise click.UsageError("--report takes a file name of its own that ends in .html.")
    if not report.parent.is_dir():
        raise click.UsageError(f"--report names the folder {report.parent}, which does not exist.")


def cases_in(reading: "InputFiles") -> tuple[Iterator["Case"], "Reject"]:
    """The files' records, and the function that reports one as rejected."""
    from stream_nb.evaluation.runs import Case

    def reject(case: Case, error: InvalidRecord) -> None:
        batch, index = case.origin
        reading.reject(batch, index, error)

    cases = (
        Case(item, batch.lines[index], (batch, index))
        for batch in reading.batches(500)
        for index, item in enumerate(batch.items)
    )
    return cases, reject


def _run(reading: "InputFiles", options: Mapping[str, Any]) -> "Scoreboard":
    from stream_nb.evaluation.runs import holdout, progressive
    from stream_nb.store import open_store

    cases, reject = cases_in(reading)
    if options["progressive"]:
        delay = options["label_delay"] or 0
        scratch = ModelOptions.of(options, stored=STORED_OPTIONS)
        return progressive(cases, scratch, delay=delay, step=options["step"], reject=reject)
    with open_store(options["store"], options["model"]) as store:
        return holdout(
            store, cases, ModelOptions.of(options, stored=FEATURE_OPTIONS, own=SCORING_OPTIONS), reject
        )


def _show(summary: Mapping[str, Any]) -> None:
    from stream_nb.cli.output import Columns
    from stream_nb.evaluation.report import class_rows, confused, headline, remarks

    def table(rows: list[list[str]], texts: int = 1) -> None:
        for line in Columns(right=range(texts, len(rows[0]))).lines(rows):
            say(line)

    table([list(figure) for figure in headline(summary)])
    say()
    table([["Class", "Precision", "Recall", "F1", "Records"], *class_rows(summary)])
    matrix = summary["confusion"]
    if len(matrix) <= _MATRIX_CLASSES:
        say()
        rows = [[truth, *(f"{n:,}" for n in row.values())] for truth, row in matrix.items()]
        table([["True \\ tagged as", *matrix], *rows])
    elif pairs := confused(summary)[:_PAIRS]:
        say()
        table([["Most confused", "Tagged as", "Records"], *([a, b, f"{n:,}"] for a, b, n in pairs)], 2)
    for index, remark in enumerate(remarks(summary)):
        if not index:
            say()
        say(remark)
