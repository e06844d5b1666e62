"""Commands that look after a model: merge-labels, prune, verify, export and import."""

from pathlib import Path

import click

from stream_nb.cli.command import command
from stream_nb.cli.console import count, print_json, progress, say
from stream_nb.cli.options import json_option
from stream_nb.core.errors import StreamNBError
from stream_nb.core.records import label_text

_PROBLEMS_SHOWN = 50  # one lost page of a queue alone gives hundreds


@command("merge-labels", examples="stream-nb merge-labels payments billing --model tickets", writes=True)
@click.argument("old")
@click.argument("new")
@json_option
def merge_labels(old: str, new: str, json: bool, store: str, model: str) -> None:
    """Rename a class, or merge it into another.

    Later feedback for OLD goes to NEW.
    """
    from stream_nb.lifecycle import merge
    from stream_nb.store import open_store

    with open_store(store, model) as opened, progress("Merging", unit=" rows") as advance:
        merged = merge.describe_merge(merge.merge_labels(opened, old, new, advance), new)
    if json:
        print_json(merged)
    else:
        label, documents = merged["label"], merged["documents"]
        say(f"{old!r} is now {label_text(label)!r}, which has {count(documents, 'record')}.")


@command(examples="stream-nb prune --min-count 2\nstream-nb prune --keep 50000", writes=True)
@click.option("--min-count", type=click.IntRange(min=1), metavar="N", help="Drop tokens seen fewer times.")
@click.option("--keep", type=click.IntRange(min=1), metavar="N", help="Keep the N best tokens by chi-square.")
@json_option
def prune(min_count: int | None, keep: int | None, json: bool, store: str, model: str) -> None:
    """Drop rare or weak tokens, for good.

    Works in short steps, beside running workers.
    """
    if min_count is None and keep is None:
        raise click.UsageError("Give --min-count or --keep.")
    from stream_nb.lifecycle import prune as pruning
    from stream_nb.store import open_store

    with open_store(store, model) as opened, progress("Pruning", unit=" rows") as advance:
        result = pruning.prune(opened, min_count, keep, advance)
    if json:
        print_json(result)
    else:
        say(f"Removed {count(result['removed'], 'token')}, leaving {result['vocabulary']:,}.")


@command(examples="stream-nb verify --store redis://localhost:6379 --model tickets")
@json_option
def verify(json: bool, store: str, model: str) -> None:
    """Check a model for damage.

    Reads all of it, and compares its totals, rows and ledger. Changes nothing, and fails if they disagree.
    """
    from stream_nb.lifecycle import verify as verifying
    from stream_nb.store import open_store

    with open_store(store, model) as opened, progress("Verifying", unit=" entries") as advance:
        problems = verifying.verify(opened, advance)
    if json:
        print_json({"model": model, "ok": not problems, "problems": problems})
    else:
        for line in problems[:_PROBLEMS_SHOWN] or [
            f"Model {model!r} is sound: its totals match its rows and its ledger."
        ]:
            say(line)
        if hidden := problems[_PROBLEMS_SHOWN:]:
            say(f"And {len(hidden):,} more, which --json lists.")
    if problems:
        raise StreamNBError(
            f"Model {model!r} has {count(len(problems), 'problem')}. Import a snapshot, or learn it afresh."
        )


@command(examples="stream-nb export tickets.snapshot --model tickets")
@click.argument("file")
@json_option
def export(file: str, json: bool, store: str, model: str) -> None:
    """Write a model to a snapshot file.

    The snapshot holds one version, with ledger and positions, even while learners run. Any store can
    import it.
    """
    from stream_nb.lifecycle.snapshot import export_snapshot
    from stream_nb.store import open_store

    with open_store(store, model) as opened, progress("Exporting", unit=" entries") as advance:
        result = export_snapshot(opened, _snapshot_path(file, store), advance)
    if json:
        print_json(result)
    else:
        say(f"Wrote version {result['version']} of model {model!r} to {file} ({result['bytes']:,} bytes).")


@command(
    "import",
    examples="stream-nb import tickets.snapshot --store redis://localhost:6379 --model tickets",
    writes=True,
)
@click.argument("file")
@click.option("--replace", is_flag=True, help="Replace the model if it exists.")
@json_option
def import_(file: str, replace: bool, json: bool, store: str, model: str) -> None:
    """Load a snapshot file as a model.

    The model changes in one step, and not at all if the file is damaged.
    """
    from stream_nb.lifecycle.snapshot import import_snapshot
    from stream_nb.store import open_store

    with open_store(store, model) as opened, progress("Importing", unit=" entries") as advance:
        result = import_snapshot(opened, _snapshot_path(file, store), replace, advance)
    if json:
        print_json(result)
    else:
        say(f"Imported {file} as model {model!r}, at version {result['version']}.")


def _snapshot_path(file: str, store: str) -> Path:
    if file == "-":
        raise click.UsageError("A snapshot is a file, and cannot go through a pipe. Name one.")
    if Path(file).resolve() == Path(store.removeprefix("sqlite:///")).expanduser().resolve():
        raise click.UsageError(f"{file} is the store itself. Name another file.")
    return Path(file)
