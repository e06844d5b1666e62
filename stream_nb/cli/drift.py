"""`drift` and `reset-baseline`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.command import command
from stream_nb.cli.console import notice, print_json, say
from stream_nb.cli.options import (
    READING,
    SCORING,
    json_option,
    takes,
)
from stream_nb.core.errors import InvalidRecord, flag
from stream_nb.core.options import declared
from stream_nb.core.records import Record, taggable
from stream_nb.core.services import (
    FileDriftOptions,
)
from stream_nb.core.settings import SCORING_OPTIONS, ModelOptions

if TYPE_CHECKING:
    from stream_nb.cli.reading import InputFiles
    from stream_nb.formats.files import RecordFile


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
    from stream_nb.cli.reading import InputFiles, without_meta
    from stream_nb.monitoring.replay import replayed
    from stream_nb.monitoring.window import DriftOptions as Drift
    from stream_nb.scoring.scorer import Scorer
    from stream_nb.store import open_store

    with (
        InputFiles([reference, file], without_meta(options), labelled=False) as reading,
        open_store(options["store"], options["model"]) as store,
    ):
        scorer = Scorer(store, ModelOptions.of(options, stored=(), own=SCORING_OPTIONS))
        normal, records = (_records(reading, source) for source in reading.files)
        for report in replayed(scorer, normal, records, Drift.of(options), notice, flag, reference):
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
