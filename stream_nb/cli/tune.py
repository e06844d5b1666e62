"""`tune`."""

from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.command import Flag, command
from stream_nb.cli.console import print_json, say, tuning_progress
from stream_nb.cli.options import (
    READING,
    json_option,
    takes,
)
from stream_nb.cli.summary import tuning_lines

if TYPE_CHECKING:
    from stream_nb.cli.reading import InputFiles
    from stream_nb.core.records import Item


@command(
    examples="stream-nb tune\nstream-nb tune --freeze\nstream-nb tune --validation week.csv", writes=True
)
@click.option("--freeze", is_flag=True, help="Keep the result until the next `tune` without --freeze.")
@click.option(
    "--validation",
    cls=Flag,
    metavar="FILE",
    help="Take calibration and thresholds from these labelled records, which are not learned.",
)
@json_option
@takes(READING)
def tune(freeze: bool, validation: str | None, json: bool, **options: Any) -> None:
    """Choose the likelihood, smoothing, calibration and thresholds afresh, and refit the layer.

    Learners do this by themselves from time to time, unless the result is frozen.
    """
    from stream_nb.cli.reading import InputFiles, without_meta
    from stream_nb.engine.upkeep import Upkeep
    from stream_nb.learning.committer import wait_briefly
    from stream_nb.monitoring.describe import describe
    from stream_nb.store import open_store

    paths, options = ([], options | {"rejects": None}) if validation is None else ([validation], options)
    with (
        InputFiles(paths, without_meta(options), labelled=True) as reading,
        open_store(options["store"], options["model"]) as store,
    ):
        items = _items_in(reading) if paths else None
        with tuning_progress() as advance:
            tuning = Upkeep(store, wait_briefly).tune_afresh(freeze, items, advance)
        description = describe(store)
    if json:
        print_json(tuning)
    else:
        for line in tuning_lines(description):
            say(line)
    reading.finish()


def _items_in(reading: "InputFiles") -> "list[Item]":
    from stream_nb.tuning.validation import unusable

    items: list[Item] = []
    for batch in reading.batches():
        for index, error in unusable(batch.items):
            reading.reject(batch, index, error)
        items += batch.items
    return items
