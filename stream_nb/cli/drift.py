"""`drift` and `reset-baseline`, and the drift options of the commands that watch live traffic."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.command import Option, command
from stream_nb.cli.console import notice, print_json, say
from stream_nb.cli.options import F, file_options, input_options, json_option, limit_options, scoring_options
from stream_nb.core.errors import InvalidRecord, flag
from stream_nb.core.records import Record, taggable
from stream_nb.core.settings import SCORING_OPTIONS, ModelOptions

if TYPE_CHECKING:
    from stream_nb.cli.reading import InputFiles
    from stream_nb.formats.files import RecordFile

# A live window is stored with the model, and rewritten each second.
LARGEST_LIVE_WINDOW = 20_000
LARGEST_FILE_WINDOW = 1_000_000


def _finite(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise click.BadParameter("nan is not a number.")
    return value


def _option(name: str, metavar: str, kind: Any, help: str) -> Callable[[F], F]:
    return click.option(
        name, cls=Option, heading="Drift", metavar=metavar, type=kind, callback=_finite, help=help
    )


def _window_options(function: F, largest: int) -> F:
    effect = "The least change worth an alarm; 0.15 is from 1% to 3%, or 50% to 57%.  [default: 0.15]"
    function = _option("--drift-effect", "H", click.FloatRange(0.01, 3), effect)(function)
    window = "Messages in the window that is tested.  [default: 500]"
    return _option("--drift-window", "N", click.IntRange(1, largest), window)(function)


def drift_options(function: F) -> F:
    """For workers and `serve`. What one process is given, the model's other processes adopt."""
    baseline = "Messages in the reference.  [default: 10 windows, or 2 for the error rate]"
    function = _option("--drift-baseline", "N", click.IntRange(30, 10**9), baseline)(function)
    return _window_options(function, LARGEST_LIVE_WINDOW)


def _file_window_options(function: F) -> F:
    return _window_options(function, LARGEST_FILE_WINDOW)


@command("drift", examples="stream-nb drift today.csv --reference last-week.csv --drift-window 200")
@click.argument("file")
@click.option("--reference", metavar="FILE", required=True, help="Messages that stand for normal traffic.")
@json_option
@_file_window_options
@input_options
@file_options
@scoring_options
@limit_options
def drift(file: str, reference: str, json: bool, **options: Any) -> None:
    """Test a file's messages for drift, window by window.

    Both files are tagged with the model, which is left as it was. Take a reference that the model has not
    learned from: it knows every word of its training file, so any other text would seem to drift.
    """
    from stream_nb.cli.reading import InputFiles, without_meta
    from stream_nb.monitoring.replay import replayed
    from stream_nb.monitoring.window import DriftOptions
    from stream_nb.scoring.scorer import Scorer
    from stream_nb.store import open_store

    with (
        InputFiles([reference, file], without_meta(options), labelled=False) as reading,
        open_store(options["store"], options["model"]) as store,
    ):
        scorer = Scorer(store, ModelOptions.of(options, stored=(), own=SCORING_OPTIONS))
        normal, records = (_records(reading, source) for source in reading.files)
        for report in replayed(scorer, normal, records, DriftOptions.of(options), notice, flag, reference):
            if json:
                print_json(report)
            else:
                _show(report)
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
    from stream_nb import monitoring
    from stream_nb.store import open_store

    with open_store(options["store"], options["model"]) as store:
        ended = monitoring.reset_baseline(store)
    if json:
        print_json({"model": store.model, "ended": ended})
    else:
        alarms = f"Alarms ended: {', '.join(ended)}." if ended else "No alarm was on."
        say(f"Model {store.model!r} takes a new reference from the traffic that follows. {alarms}")


def _records(reading: "InputFiles", file: "RecordFile") -> Iterator[Record]:
    for batch in reading.batches_of(file):
        for index, item in enumerate(map(taggable, batch.items)):
            if isinstance(item, InvalidRecord):
                reading.reject(batch, index, item)
            else:
                yield item


def _state(signal: dict[str, Any]) -> str:
    return "drift (fading)" if signal["fading"] else str(signal["state"])


def _show(report: dict[str, Any]) -> None:
    classes, oov = report["class_ratio"], report["oov"]
    causes = [f"{c['label']} {c['reference']:.1%} to {c['ratio']:.1%}" for c in classes["moved"][:3]]
    if oov["state"] == "drift" and oov["new_words"]:
        causes.append("new words: " + " ".join(entry["word"] for entry in oov["new_words"][:5]))
    if not report["start"]:
        say("    start  class ratio       score  unknown words     score   rate  cause")
    rate = "-" if oov["rate"] is None else f"{oov['rate']:.1%}"
    signals = "  ".join(f"{_state(signal):<17} {signal['score']:5.2f}" for signal in (classes, oov))
    say(f"{report['start']:>9,}  {signals} {rate:>6}  {'; '.join(causes)}".rstrip())
