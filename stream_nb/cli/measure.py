"""The commands that measure a model: `evaluate`, `compare`, `drift` and `reset-baseline`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.command import command, input_files, opened, typed
from stream_nb.cli.console import Columns, answer, count, notice, stage_bars
from stream_nb.cli.options import FEATURES, FEEDBACK, READING, SCORING, STORED, json_option, takes
from stream_nb.core.errors import InvalidRecord, StreamNBError, flag
from stream_nb.core.option_values import report_path
from stream_nb.core.options import declared
from stream_nb.core.services import FileDriftOptions
from stream_nb.core.settings import ModelOptions

if TYPE_CHECKING:
    from stream_nb.cli.reading import InputFiles
    from stream_nb.evaluation.runs import Case, Reject

_MATRIX_CLASSES = 8
_PAIRS = 10
_CLASSES_SHOWN = 10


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
    from stream_nb.evaluation.report import method_sentence, render
    from stream_nb.evaluation.runs import holdout, progressive

    for name in ("label_delay", "step", *FEEDBACK):
        if typed(name) and not options["progressive"]:
            raise click.UsageError(f"{flag(name)} needs --progressive.")
    if report and report_path(report).resolve() == Path(file).resolve():
        raise click.UsageError("--report takes a file name of its own.")
    if options["progressive"]:
        scratch, delay = ModelOptions.of(options, stored=STORED), options["label_delay"] or 0
        cases, reject = _cases_in(reading := input_files([file], options, scratch.fields, labelled=True))
        board = progressive(cases, scratch, delay=delay, step=options["step"], reject=reject)
    else:
        engine = opened(options, stored=FEATURES, own=SCORING)
        cases, reject = _cases_in(reading := input_files([file], options, engine.fields, labelled=True))
        board = holdout(engine.store, cases, engine.options, reject)
    name = _named(file)
    if not board.documents:
        raise StreamNBError(f"{name} has no record with content and a human label. Check --label-field.")
    if report:  # first, since the reader of the output may close the pipe
        title = f"Evaluation of {Path(name).name}"
        method = method_sentence(options["model"], options, options["progressive"], flag)
        page = render(board, title, method, progressive=options["progressive"])
        Path(report).write_text(page, encoding="utf-8", errors="replace")
        notice(f"Wrote {report}.")
    summary = board.summary()
    answer(json, summary, *_score_lines(summary))
    reading.finish()


def _named(file: str) -> str:
    return "standard input" if file == "-" else file


def _cases_in(reading: "InputFiles") -> tuple[Iterator["Case"], "Reject"]:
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


def _score_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    from stream_nb.evaluation.report import class_rows, confused, headline, remarks

    def table(rows: list[list[str]], texts: int = 1) -> list[str]:
        return Columns(right=range(texts, len(rows[0]))).lines(rows)

    parts = [
        table([list(figure) for figure in headline(summary)]),
        table([["Class", "Precision", "Recall", "F1", "Records"], *class_rows(summary)]),
    ]
    if 0 < len(matrix := summary["confusion"]) <= _MATRIX_CLASSES:
        rows = [[truth, *(f"{n:,}" for n in row.values())] for truth, row in matrix.items()]
        parts.append(table([["True \\ tagged as", *matrix], *rows]))
    elif pairs := [[truth, tagged, f"{n:,}"] for truth, tagged, n in confused(summary)[:_PAIRS]]:
        parts.append(table([["Most confused", "Tagged as", "Records"], *pairs], 2))
    for index, part in enumerate(filter(None, [*parts, list(remarks(summary))])):
        yield from ["", *part] if index else part


@command(
    examples="""
    stream-nb compare
    stream-nb compare test.csv --model tickets
    stream-nb compare test.csv --model tickets --with tickets@previous
    """
)
@click.argument("file", required=False)
@click.option(
    "--with", "other", metavar="MODEL", help="Another model in the store.  [default: the candidate]"
)
@json_option
@takes(READING, SCORING)
def compare(file: str | None, other: str | None, json: bool, **options: Any) -> None:
    """Measure a model against its candidate, on the same records.

    These are a file's labelled records, which neither model should have learned, or else records that are
    held out of the ledger. Neither model changes. Scoring options apply to both, for this run only.
    """
    from stream_nb.evaluation import compare as comparing

    engine = opened(options, own=SCORING)
    rival = engine.sibling(f"{engine.store.name}@candidate" if other is None else other)
    fields = engine.fields.with_those_of(rival.fields)
    reading = input_files([] if file is None else [file], options, fields, labelled=True)
    cases, reject = _cases_in(reading) if reading.files else (None, None)
    result = comparing.compare(engine.store, rival.store, cases, engine.options, reject, stage_bars())
    source = "held out of the ledger" if file is None else f"of {_named(file)}"
    answer(json, result, *_comparison_lines(result, source), notices=result["notices"])
    reading.finish()


def _comparison_lines(result: Mapping[str, Any], source: str) -> Iterator[str]:
    (model, other), (low, high) = result["models"], result["interval"]
    changed = {label: one for label, one in result["classes"].items() if one["difference"]}
    rows = [
        ["", "Records", model, other, "Difference"],
        ["Accuracy", *_figures(result["documents"], result["accuracy"], result["difference"])],
    ]
    for label, one in list(changed.items())[:_CLASSES_SHOWN]:
        rows.append([f"Recall of {label}", *_figures(one["support"], one["recall"], one["difference"])])
    yield from Columns(right=range(1, 5)).lines(rows)
    if (more := len(changed) - _CLASSES_SHOWN) > 0:
        yield f"And {count(more, 'more class', 'more classes')}, which --json lists."
    verdict = (
        f"{other} is better" if low > 0 else f"{other} is worse" if high < 0 else "Neither is clearly better"
    )
    yield ""
    yield f"{verdict} on {count(result['documents'], 'record')} {source}."
    yield f"The difference in accuracy lies between {low:+.3f} and {high:+.3f}, with 95% confidence."


def _figures(records: int, shares: list[float], difference: float) -> list[str]:
    return [f"{records:,}", *(f"{share:.3f}" for share in shares), f"{difference:+.3f}"]


@command("drift", examples="stream-nb drift today.csv --reference last-week.csv --drift-window 200")
@click.argument("file")
@click.option("--reference", metavar="FILE", required=True, help="Messages that stand for normal traffic.")
@json_option
@takes(declared(FileDriftOptions), READING, SCORING)
def drift(file: str, reference: str, json: bool, **options: Any) -> None:
    """Test a file's messages for drift, window by window.

    Both files are tagged with the model, which is left as it was. Take a reference that the model has not
    learned from: it knows every word of its training file, so any other text would seem to drift.
    """
    engine = opened(options, own=SCORING)
    reading = input_files([reference, file], options, engine.fields, labelled=False)
    normal, records = reading.messages(of=0), reading.messages(of=1)
    for report in engine.drift(normal, records, FileDriftOptions.of(options), notice, reference):
        answer(json, report, *_window_lines(report))
    reading.finish()


@command(
    "reset-baseline",
    examples="stream-nb reset-baseline --store redis://localhost:6379 --model tickets",
    writes=True,
)
@json_option
def reset_baseline(json: bool, **options: Any) -> None:
    """Accept today's traffic as the drift reference.

    Alarms end, and the messages and labels that follow make up the new reference. Live quality is kept.
    Running workers take this up within a second or two.
    """
    engine = opened(options)
    ended = engine.reset_baseline()
    alarms = f"Alarms ended: {', '.join(ended)}." if ended else "No alarm was on."
    done = f"Model {engine.name!r} takes a new reference from the traffic that follows. {alarms}"
    answer(json, {"model": engine.name, "ended": ended}, done)


def _window_lines(report: dict[str, Any]) -> Iterator[str]:
    classes, oov = report["class_ratio"], report["oov"]
    causes = [f"{c['label']} {c['reference']:.1%} to {c['ratio']:.1%}" for c in classes["moved"][:3]]
    if oov["state"] == "drift" and oov["new_words"]:
        causes.append("new words: " + " ".join(entry["word"] for entry in oov["new_words"][:5]))
    if not report["start"]:
        yield "    start  class ratio       score  unknown words     score   rate  cause"
    rate = "-" if oov["rate"] is None else f"{oov['rate']:.1%}"
    states = [("drift (fading)" if one["fading"] else one["state"], one["score"]) for one in (classes, oov)]
    signals = "  ".join(f"{state:<17} {score:5.2f}" for state, score in states)
    yield f"{report['start']:>9,}  {signals} {rate:>6}  {'; '.join(causes)}".rstrip()
