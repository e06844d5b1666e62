"""`compare`."""

from collections.abc import Mapping
from typing import Any

import click

from stream_nb.cli.command import command
from stream_nb.cli.console import count, notice, print_json, printable, say, stage_bars
from stream_nb.cli.evaluate import cases_in
from stream_nb.cli.options import (
    READING,
    SCORING,
    json_option,
    takes,
)
from stream_nb.cli.output import Columns
from stream_nb.core.settings import SCORING_OPTIONS, ModelOptions

_CLASSES_SHOWN = 10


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
    from stream_nb.cli.reading import InputFiles, without_meta
    from stream_nb.evaluation import compare as comparing
    from stream_nb.store import open_store

    with (
        InputFiles([] if file is None else [file], without_meta(options), labelled=True) as reading,
        open_store(options["store"], options["model"]) as store,
    ):
        cases, reject = cases_in(reading) if reading.files else (None, None)
        rival = store.sibling(f"{store.name}@candidate" if other is None else other)
        own = ModelOptions.of(options, stored=(), own=SCORING_OPTIONS)
        result = comparing.compare(store, rival, cases, own, reject, stage_bars())
    for sentence in result["notices"]:
        notice(sentence)
    if json:
        print_json(result)
    else:
        _show(result, f"of {reading.files[0].name}" if reading.files else "held out of the ledger")
    reading.finish()


def _show(result: Mapping[str, Any], source: str) -> None:
    (model, other), (low, high) = result["models"], result["interval"]
    changed = {label: one for label, one in result["classes"].items() if one["difference"]}
    rows = [
        ["", "Records", model, other, "Difference"],
        ["Accuracy", *_figures(result["documents"], result["accuracy"], result["difference"])],
    ]
    for label, one in list(changed.items())[:_CLASSES_SHOWN]:
        rows.append(
            [f"Recall of {printable(label)}", *_figures(one["support"], one["recall"], one["difference"])]
        )
    for line in Columns(right=range(1, 5)).lines(rows):
        say(line)
    if len(changed) > _CLASSES_SHOWN:
        say(f"And {count(len(changed) - _CLASSES_SHOWN, 'more class', 'more classes')}, which --json lists.")
    verdict = (
        f"{other} is better" if low > 0 else f"{other} is worse" if high < 0 else "Neither is clearly better"
    )
    say()
    say(f"{verdict} on {count(result['documents'], 'record')} {source}.")
    say(f"The difference in accuracy lies between {low:+.3f} and {high:+.3f}, with 95% confidence.")


def _figures(records: int, shares: list[float], difference: float) -> list[str]:
    return [f"{records:,}", *(f"{share:.3f}" for share in shares), f"{difference:+.3f}"]
