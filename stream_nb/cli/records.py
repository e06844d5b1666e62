"""Commands on the records that selectors pick: records, revert and erase."""

from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

import click

from stream_nb.cli.command import Flag, command
from stream_nb.cli.console import confirmed, count, notice, print_json, printable, say, stage_bars
from stream_nb.cli.options import (
    F,
    json_option,
    switch,
    together,
)
from stream_nb.cli.output import Columns, shortened
from stream_nb.core.records import label_text

_AT_A_TIME = 100  # records that are printed together; in a table they share their column widths
_HEADER = ["ID", "LABEL", "SOURCE", "TIME (UTC)", "META", "HISTORY", "CONTENT"]


def _selector(name: str, metavar: str, help: str, repeatable: bool = False) -> Callable[[F], F]:
    def once(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> str | None:
        if len(values) > 1:  # letting the last one count would select other records than were meant
            raise click.UsageError(f"{name} can be given only once.")
        return values[0] if values else None

    return click.option(
        name,
        cls=Flag,
        heading="Selectors (all must hold; never taken from the environment or a file)",
        metavar=metavar,
        help=help,
        multiple=True,
        flag_only=True,
        callback=None if repeatable else once,
    )


_selectors = together(
    _selector("--id", "ID", "The record's id. Repeat it for any of several.", repeatable=True),
    _selector("--label", "LABEL", "The label."),
    _selector("--where", "NAME=VALUE", "A field that --meta-field kept. Repeatable.", repeatable=True),
    _selector(
        "--since", "TIME", "Labelled then or later, such as 2026-03-01T09:30Z, or 2h for that long ago."
    ),
    _selector("--until", "TIME", "Labelled before then."),
    _selector("--contains", "WORD", "A word or phrase in the record."),
)


_safeguards = together(
    switch("--dry-run", help="Say what would happen, and change nothing."),
    switch("--yes", "-y", help="Do not ask."),
)


@command(
    examples="""
    stream-nb records --limit 20 --table
    stream-nb records --where agent=bob --since 7d > bob.jsonl
    stream-nb records --awaiting --contains refund
    """
)
@click.option("--awaiting", is_flag=True, help="List the tagged messages that wait for a label instead.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Only the newest N.")
@click.option("--json/--table", default=True, help="JSON Lines, or a table to read.  [default: json]")
@_selectors
def records(awaiting: bool, limit: int | None, json: bool, **options: Any) -> None:
    """List what a model has learned, newest first.

    Works in short steps, beside running workers. Records have their text under --keep-text, and otherwise
    their tokens.
    """
    from stream_nb.lifecycle.listing import list_records
    from stream_nb.lifecycle.selection import Selection
    from stream_nb.store import open_store

    selection, is_empty, table = Selection.of(options), True, Columns()
    with open_store(options["store"], options["model"]) as store:
        found = list_records(store, selection, awaiting, limit, stage_bars())
        while some := list(islice(found, _AT_A_TIME)):
            if json:
                print_json(*some)
            else:
                for line in table.lines([_HEADER] * is_empty + list(map(_row, some))):
                    say(line)
            is_empty = False
    if is_empty:
        notice(f"Found no such {'awaiting message' if awaiting else 'record'} in model {store.model!r}.")


@command(
    examples="""
    stream-nb revert --where agent=bob --since 2h --dry-run
    stream-nb revert --id t-17 --id t-18 --yes
    """,
    writes=True,
)
@_safeguards
@json_option
@_selectors
def revert(dry_run: bool, yes: bool, json: bool, **options: Any) -> None:
    """Take labels back.

    Each id returns to its latest other label, or is retracted if it has none. Sending the same feedback
    again does not undo this. If it is interrupted, run it again with the same selectors.
    """
    from stream_nb.lifecycle import revert as reverting
    from stream_nb.lifecycle.selection import Selection
    from stream_nb.store import open_store

    selection = Selection.of(options)
    with open_store(options["store"], options["model"]) as store:
        if dry_run or not yes:
            result = reverting.revert(store, selection, True, stage_bars("Counting"))
        if not (dry_run or yes):
            _ask(f"Take back the labels of {count(sum(result.values()), 'record')} in model {store.model!r}?")
        if not dry_run:
            result = reverting.revert(store, selection, False, stage_bars())
    if json:
        print_json(result)
        return
    restored, retracted = count(result["restored"], "record"), f"{result['retracted']:,}"
    if dry_run:
        say(f"Would restore {restored} to an earlier label, and retract {retracted}. Nothing was changed.")
    else:
        say(f"Restored {restored} to an earlier label, and retracted {retracted}.")
    if result["superseded"]:
        say(f"For {count(result['superseded'], 'record')}, another label was already in force, and stays.")


@command(
    examples="""
    stream-nb erase --where customer=c-1042 --dry-run
    stream-nb erase --contains jane@example.com --yes
    """,
    writes=True,
)
@_safeguards
@json_option
@_selectors
def erase(dry_run: bool, yes: bool, json: bool, **options: Any) -> None:
    """Unlearn records, and remove their content for good.

    Reaches the ledger, awaiting messages, the candidate and the previous model, and says what it cannot
    reach. A replay does not bring the ids back. If it is interrupted, run it again.
    """
    from stream_nb.lifecycle import erase as erasing
    from stream_nb.lifecycle.selection import Selection
    from stream_nb.store import open_store

    selection = Selection.of(options)
    with open_store(options["store"], options["model"]) as store:
        if dry_run or not yes:
            result = erasing.erase(store, selection, True, stage_bars("Counting"))
        if not (dry_run or yes):
            _ask(f"Erase {count(result['erased'], 'record')} from model {store.model!r} for good?")
        if not dry_run:
            result = erasing.erase(store, selection, False, stage_bars())
    if json:
        print_json(result)
        return
    erased = count(result["erased"], "record")
    say(f"Would erase {erased}. Nothing was changed." if dry_run else f"Erased {erased}.")
    for sentence in result["out_of_reach"]:
        say(sentence)


def _ask(question: str) -> None:
    if not confirmed(question):
        raise click.ClickException("Nothing was changed. Answer y, or give --yes, to go ahead.")


def _row(record: Mapping[str, Any]) -> list[str]:
    fields = {
        name: value
        for kind in ("counts", "numeric", "categorical")
        for name, value in record.get(kind, {}).items()
    }
    content = " ".join([record.get("text", ""), *record.get("tokens", ()), _pairs(fields)])
    earlier = (_label(one) + " (reverted)" * one["reverted"] for one in record["history"])
    cells = (
        record["id"] or "-",
        _label(record),
        record["label_source"],
        record["ts"][:19].replace("T", " "),
        _pairs(record["meta"]),
        ", ".join(earlier),
    )
    return [*map(printable, cells), shortened(printable(" ".join(content[:400].split())), 60)]


def _label(labelling: Mapping[str, Any]) -> str:
    return "-" if labelling["label"] is None else label_text(labelling["label"])


def _pairs(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())
