"""The commands that make, show, maintain, copy and delete models."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.command import Flag, command, input_files, opened
from stream_nb.cli.console import answer, confirmed, count, notice, print_json, progress, say, tuning_progress
from stream_nb.cli.options import READING, STORED, json_option, switch, takes
from stream_nb.cli.summary import info_lines, shown, tuning_lines
from stream_nb.core.errors import StreamNBError, flag
from stream_nb.core.records import label_text
from stream_nb.core.settings import Choices

if TYPE_CHECKING:
    from stream_nb.cli.reading import InputFiles
    from stream_nb.core.records import Item

_PROBLEMS_SHOWN = 50  # one lost page of a queue alone gives hundreds


@command(examples="stream-nb create --model tickets --ngrams 2 --stem english --await-labels 7d", writes=True)
@json_option
@takes(STORED)
def create(json: bool, **options: Any) -> None:
    """Make an empty model with its settings.

    `learn` and `worker learn` also create a model when they need one.
    """
    with opened(options) as engine:
        engine.create_new(Choices.of(options))
        answer(json, engine.describe(), f"Created model {engine.name!r} in {engine.url}.")


@command(
    examples="""
    stream-nb configure --min-confidence 0.8
    stream-nb configure --likelihood complement --alpha 0.1
    stream-nb configure --likelihood auto --alpha auto
    """,
    writes=True,
)
@json_option
@takes(STORED)
def configure(json: bool, **options: Any) -> None:
    """Change a model's feedback and scoring settings.

    Running workers and servers follow at once. `auto` gives --weighting, --alpha or --prior back to the
    likelihood. Feature settings change through `rebuild`.
    """
    if not (choices := Choices.of(options)).names:
        raise click.UsageError("Give a setting to change, such as --min-confidence 0.8.")
    with opened(options) as engine:
        before = engine.describe()["settings"]
        engine.configure(choices)
        with tuning_progress() as advance:
            engine.finish(advance)
        description = engine.describe()
    changes = [
        f"{flag(name)}: {shown(name, before[name])} -> {shown(name, value)}"
        for name, value in description["settings"].items()
        if value != before[name]
    ]
    answer(json, description, *changes or [f"Model {engine.name!r} has those settings already."])


@command(examples="stream-nb info --model tickets --top 10")
@click.option(
    "--top", type=click.IntRange(min=0), metavar="N", help="List each class's N most telling words."
)
@json_option
def info(top: int | None, json: bool, **options: Any) -> None:
    """Show a model's classes, settings and tuning."""
    with opened(options) as engine:
        description = engine.describe(top or 0)
    answer(json, description, *info_lines(description, engine.url))


@command(examples="stream-nb models --store redis://localhost:6379")
@json_option
def models(json: bool, **options: Any) -> None:
    """List the models in a store."""
    from stream_nb.cli.output import Columns

    with opened(options) as engine:
        found = engine.models()
    if json:
        print_json(found)
    elif not found:
        notice(f"There are no models in {engine.url}. `stream-nb learn FILE` makes one.")
    else:
        rows = [[f"{v:,}" if isinstance(v, int) else v for v in one.values()] for one in found]
        for line in Columns(right=range(1, 5)).lines([[key.upper() for key in found[0]], *rows]):
            say(line)


@command(examples="stream-nb drop --model tickets --yes\nstream-nb drop --model tickets@previous")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@json_option
def drop(yes: bool, json: bool, **options: Any) -> None:
    """Delete a model, with all that it has learned.

    Its candidate and its previous model go with it. NAME@candidate or NAME@previous deletes only that one.
    """
    with opened(options) as engine:
        engine.check_droppable()
        model = engine.name
        if not (yes or confirmed(f"Delete model {model!r} from {engine.url} for good?")):
            raise click.ClickException(f"Model {model!r} was kept. Answer y, or give --yes, to delete it.")
        answer(json, engine.drop(), f"Deleted model {model!r}.")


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
    paths, options = ([], options | {"rejects": None}) if validation is None else ([validation], options)
    with opened(options) as engine, input_files(paths, options, engine.fields, labelled=True) as reading:
        items = _items_in(reading) if paths else None
        with tuning_progress() as advance:
            tuning = engine.tune(freeze, items, advance)
        answer(json, tuning, *tuning_lines(engine.describe()))
    reading.finish()


def _items_in(reading: "InputFiles") -> "list[Item]":
    from stream_nb.tuning.validation import unusable

    items: list[Item] = []
    for batch in reading.batches():
        for index, error in unusable(batch.items):
            reading.reject(batch, index, error)
        items += batch.items
    return items


@command("merge-labels", examples="stream-nb merge-labels payments billing --model tickets", writes=True)
@click.argument("old")
@click.argument("new")
@switch("--yes", "-y", help="Do not ask.")
@json_option
def merge_labels(old: str, new: str, yes: bool, json: bool, **options: Any) -> None:
    """Rename a class, or merge it into another.

    Later feedback for OLD goes to NEW. A merge cannot be undone, so on a terminal it asks first.
    """
    with opened(options) as engine:
        asks = not yes and sys.stdin.isatty() and engine.is_merge(old, new)
        if asks and not confirmed(f"{new!r} is a class already. Merge {old!r} into it for good?"):
            raise click.ClickException("Nothing was changed. Answer y, or give --yes, to merge them.")
        with progress("Merging", unit=" rows") as advance:
            merged = engine.merge_labels(old, new, advance)
    label, records = label_text(merged["label"]), count(merged["documents"], "record")
    answer(json, merged, f"{old!r} is now {label!r}, which has {records}.")


@command(examples="stream-nb prune --min-count 2\nstream-nb prune --keep 50000", writes=True)
@click.option("--min-count", type=click.IntRange(min=1), metavar="N", help="Drop tokens seen fewer times.")
@click.option("--keep", type=click.IntRange(min=1), metavar="N", help="Keep the N best tokens by chi-square.")
@json_option
def prune(min_count: int | None, keep: int | None, json: bool, **options: Any) -> None:
    """Drop rare or weak tokens, for good.

    Works in short steps, beside running workers.
    """
    if min_count is None and keep is None:
        raise click.UsageError("Give --min-count or --keep.")
    with opened(options) as engine, progress("Pruning", unit=" rows") as advance:
        result = engine.prune(min_count, keep, advance)
    answer(json, result, f"Removed {count(result['removed'], 'token')}, leaving {result['vocabulary']:,}.")


@command(examples="stream-nb verify --store redis://localhost:6379 --model tickets")
@json_option
def verify(json: bool, **options: Any) -> None:
    """Check a model for damage.

    Reads all of it, and compares its totals, rows and ledger. Changes nothing, and fails if they disagree.
    """
    with opened(options) as engine, progress("Verifying", unit=" entries") as advance:
        problems, model = engine.verify(advance), engine.name
    lines = problems[:_PROBLEMS_SHOWN] or [
        f"Model {model!r} is sound: its totals match its rows and its ledger."
    ]
    if hidden := problems[_PROBLEMS_SHOWN:]:
        lines.append(f"And {len(hidden):,} more, which --json lists.")
    answer(json, {"model": model, "ok": not problems, "problems": problems}, *lines)
    if problems:
        raise StreamNBError(
            f"Model {model!r} has {count(len(problems), 'problem')}. Import a snapshot, or learn it afresh."
        )


@command(examples="stream-nb export tickets.snapshot --model tickets")
@click.argument("file")
@json_option
def export(file: str, json: bool, **options: Any) -> None:
    """Write a model to a snapshot file.

    The snapshot holds one version, with ledger and positions, even while learners run. Any store can
    import it.
    """
    with opened(options) as engine, progress("Exporting", unit=" entries") as advance:
        result = engine.export(_snapshot_path(file, options["store"]), advance)
    version, size = result["version"], result["bytes"]
    answer(json, result, f"Wrote version {version} of model {engine.name!r} to {file} ({size:,} bytes).")


@command(
    "import",
    examples="stream-nb import tickets.snapshot --store redis://localhost:6379 --model tickets",
    writes=True,
)
@click.argument("file")
@click.option("--replace", is_flag=True, help="Replace the model if it exists.")
@json_option
def import_(file: str, replace: bool, json: bool, **options: Any) -> None:
    """Load a snapshot file as a model.

    The model changes in one step, and not at all if the file is damaged.
    """
    with opened(options) as engine, progress("Importing", unit=" entries") as advance:
        result = engine.import_(_snapshot_path(file, options["store"]), replace, advance)
    answer(json, result, f"Imported {file} as model {engine.name!r}, at version {result['version']}.")


def _snapshot_path(file: str, store: str) -> Path:
    if file == "-":
        raise click.UsageError("A snapshot is a file, and cannot go through a pipe. Name one.")
    if Path(file).resolve() == Path(store.removeprefix("sqlite:///")).expanduser().resolve():
        raise click.UsageError(f"{file} is the store itself. Name another file.")
    return Path(file)
