"""The commands that make, show, maintain, copy and delete models."""

import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.command import command, input_files, matching, opened, whole_store
from stream_nb.cli.console import Columns, answer, ask, count, notice, progress, tuning_progress
from stream_nb.cli.info import info_lines, tuning_lines
from stream_nb.cli.options import READING, STORED, json_option, switch, takes
from stream_nb.core.errors import (
    DamagedModel,
    InvalidSetting,
    SettingsMismatch,
    StreamNBError,
    UnknownModel,
    flag,
)
from stream_nb.core.option_values import snapshot_path
from stream_nb.core.records import label_text
from stream_nb.core.settings import Choices

if TYPE_CHECKING:
    from stream_nb.engine.engine import Engine

_PROBLEMS_SHOWN = 50  # one lost page of a queue alone gives hundreds


@command(examples="stream-nb create --model tickets --ngrams 2 --stem english --await-labels 7d", writes=True)
@json_option
@takes(STORED)
def create(json: bool, **options: Any) -> None:
    """Make an empty model with its settings.

    `learn` and `worker learn` also create a model when they need one.
    """
    engine = opened(options)
    engine.create_new(Choices.of(options))
    answer(json, engine.describe(), f"Created model {engine.name!r} in {engine.url}.")


@command(
    examples="""
    stream-nb configure --min-confidence 0.8
    stream-nb configure --likelihood complement --alpha 0.1
    stream-nb configure --likelihood auto --alpha auto
    stream-nb configure --model 'ws-*' --target-precision 0.95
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
    if engines := matching(options):

        def configured(engine: "Engine") -> dict[str, Any]:
            engine.configure(choices)
            engine.finish()
            return {"model": engine.name, "settings": engine.describe()["settings"]}

        return _for_each(engines, configured, json, "Configured")
    engine = opened(options)
    before = engine.describe()["settings"]
    engine.configure(choices)
    with tuning_progress() as advance:
        engine.finish(advance)
    description = engine.describe()
    changes = [
        f"{flag(name)}: {STORED[name].shown(before[name])} -> {STORED[name].shown(value)}"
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
    engine = opened(options)
    description = engine.describe(top or 0)
    answer(json, description, *info_lines(description, engine.url))


@command(examples="stream-nb models --store redis://localhost:6379\nstream-nb models --model 'ws-*'")
@click.option("--attention", is_flag=True, help="Only those with drift, a broken promise or a long queue.")
@json_option
def models(attention: bool, json: bool, **options: Any) -> None:
    """List the models in a store, or those that a pattern in --model matches."""
    from stream_nb.engine.attention import needing_attention
    from stream_nb.lifecycle.tenants import as_pattern, is_pattern, models_in
    from stream_nb.monitoring.describe import list_models

    store, pattern = whole_store(options), as_pattern(options["model"])
    pattern = pattern if is_pattern(pattern) else "*"
    if attention:
        found = needing_attention(store, models_in(store, pattern))
        lines = [f"{one['model']}: {', '.join(one['reasons']).replace('_', ' ')}" for one in found]
        return answer(json, found, *lines or ["No model needs attention."])
    found = list_models(store, pattern)
    if not (found or json):
        which = f" like {pattern!r}" * (pattern != "*")
        notice(f"There are no models{which} in {store.url}. `stream-nb learn FILE` makes one.")
    header = [[key.upper() for key in one] for one in found[:1]]
    rows = [[f"{v:,}" if isinstance(v, int) else v or "damaged" for v in one.values()] for one in found]
    answer(json, found, *Columns(right=range(1, 5)).lines(header + rows))


@command(
    examples="""
    stream-nb drop --model tickets --yes
    stream-nb drop --model tickets@previous
    stream-nb drop --model ws-42 --forever
    """
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@switch("--forever", help="Also keep a routed --model from learning it again, until `create`.")
@json_option
def drop(yes: bool, forever: bool, json: bool, **options: Any) -> None:
    """Delete a model, with all that it has learned.

    Its candidate and its previous model go with it. NAME@candidate or NAME@previous deletes only that one.
    A tenant's name deletes all its targets, and a pattern every model that it matches.
    """
    from stream_nb.engine.engine import drop_models

    if engines := matching(options):
        names, which = [one.name for one in engines], count(len(engines), "model")
        if not yes:
            ask(f"Delete {which} like {options['model']!r} from {engines[0].url} for good?", "All were kept")
        drop_models(engines[0].store, names, forever)
        return answer(json, [{"model": name, "dropped": True} for name in names], f"Deleted {which}.")
    engine = opened(options)
    names = engine.check_droppable(forever)
    which = f"model{'s' * (len(names) > 1)} {', '.join(map(repr, names or [engine.name]))}"
    if not yes:
        ask(f"Delete {which} from {engine.url} for good?", f"Model {engine.name!r} was kept")
    done = f"Deleted {which}." if names else f"There was no {which}."
    answer(json, engine.drop(forever), done + f" No route will learn {engine.name!r} again." * forever)


@command(
    examples="stream-nb tune\nstream-nb tune --freeze\nstream-nb tune --validation week.csv", writes=True
)
@click.option("--freeze", is_flag=True, help="Keep the result until the next `tune` without --freeze.")
@click.option(
    "--validation",
    metavar="FILE",
    help="Take calibration and thresholds from these labelled records, which are not learned.",
)
@json_option
@takes(READING)
def tune(freeze: bool, validation: str | None, json: bool, **options: Any) -> None:
    """Choose the likelihood, smoothing, calibration and thresholds afresh, and refit the layer.

    Learners do this by themselves from time to time, unless the result is frozen.
    """
    from stream_nb.tuning.validation import unusable

    paths, options = ([], options | {"rejects": None}) if validation is None else ([validation], options)
    engine = opened(options)
    reading = input_files(paths, options, engine.fields, labelled=True)
    items = [item for batch in reading.batches(unfit=unusable) for item in batch.items] if paths else None
    with tuning_progress() as advance:
        tuning = engine.tune(freeze, items, advance)
    answer(json, tuning, *tuning_lines(engine.describe()))
    reading.finish()


@command("merge-labels", examples="stream-nb merge-labels payments billing --model tickets", writes=True)
@click.argument("old")
@click.argument("new")
@switch("--yes", "-y", help="Do not ask.")
@json_option
def merge_labels(old: str, new: str, yes: bool, json: bool, **options: Any) -> None:
    """Rename a class, or merge it into another.

    Later feedback for OLD goes to NEW. A merge cannot be undone, so on a terminal it asks first.
    """
    engine = opened(options)
    if not yes and sys.stdin.isatty() and engine.is_merge(old, new):
        ask(f"{new!r} is a class already. Merge {old!r} into it for good?")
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
    engine = opened(options)
    with progress("Pruning", unit=" rows") as advance:
        result = engine.prune(min_count, keep, advance)
    answer(json, result, f"Removed {count(result['removed'], 'token')}, leaving {result['vocabulary']:,}.")


@command(examples="stream-nb verify --store redis://localhost:6379 --model tickets")
@json_option
def verify(json: bool, **options: Any) -> None:
    """Check a model for damage.

    Reads all of it, and compares its totals, rows and ledger. Changes nothing, and fails if they disagree.
    """
    if engines := matching(options):
        return _for_each(engines, _verified, json, "Found nothing wrong with")
    engine = opened(options)
    with progress("Verifying", unit=" entries") as advance:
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


def _verified(engine: "Engine") -> dict[str, Any]:
    problems = engine.verify()
    return {"model": engine.name, "ok": not problems, "problems": problems}


def _for_each(
    engines: list["Engine"], work: Callable[["Engine"], dict[str, Any]], json: bool, done: str
) -> None:
    """One model's fault does not stop the others. The command fails at the end."""
    results, total = [], len(engines)
    with progress("Models", total, "") as advance:
        while engines:
            engine = engines.pop(0)  # so that memory stays flat
            try:
                results.append(work(engine))
            except (DamagedModel, UnknownModel, InvalidSetting, SettingsMismatch) as error:
                results.append({"model": engine.name, "ok": False, "problems": [str(error)]})
            advance(1)
    faults = [f"{one['model']}: {one['problems'][0]}" for one in results if one.get("problems")]
    answer(json, results, *faults, f"{done} {count(total - len(faults), 'model')}.")
    if faults:
        raise StreamNBError(f"{len(faults):,} of {count(total, 'model')} failed.")


@command(examples="stream-nb export tickets.snapshot --model tickets\nstream-nb export backup --model 'ws-*'")
@click.argument("file")
@json_option
def export(file: str, json: bool, **options: Any) -> None:
    """Write a model to a snapshot file.

    The snapshot holds one version, with ledger and positions, even while learners run. Any store can
    import it. With a pattern in --model, FILE is a folder, which gets NAME.snapshot for each model.
    """
    if engines := matching(options):
        paths = _paths_in(Path(file), [one.name for one in engines])
        return _for_each(engines, lambda one: one.export(paths[one.name]), json, "Exported")
    engine = opened(options)
    with progress("Exporting", unit=" entries") as advance:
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
    engine = opened(options)
    with progress("Importing", unit=" entries") as advance:
        result = engine.import_(_snapshot_path(file, options["store"]), replace, advance)
    answer(json, result, f"Imported {file} as model {engine.name!r}, at version {result['version']}.")


def _paths_in(folder: Path, names: list[str]) -> dict[str, Path]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StreamNBError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    paths, seen = {}, Counter[str]()
    for name in names:
        seen[name.casefold()] += 1  # many file systems cannot tell Ab from aB
        twin = f"~{seen[name.casefold()]}" if seen[name.casefold()] > 1 else ""
        paths[name] = folder / f"{name}{twin}.snapshot"
    return paths


def _snapshot_path(file: str, store: str) -> Path:
    if file == "-":
        raise click.UsageError("A snapshot is a file, and cannot go through a pipe. Name one.")
    return snapshot_path(file, store)
