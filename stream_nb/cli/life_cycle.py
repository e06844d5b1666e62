"""The commands that list and undo what a model has learned, and those that change its features."""

from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any

import click

from stream_nb.cli.command import command, opened
from stream_nb.cli.console import Columns, answer, ask, count, excerpt, notice, print_json, say, stage_bars
from stream_nb.cli.info import feature_changes
from stream_nb.cli.options import FEATURES, F, Flag, json_option, switch, takes, together
from stream_nb.core.options import RawOptions
from stream_nb.core.records import label_text
from stream_nb.core.settings import Choices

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
    _selector("--by", "NAME", "Labelled by this token's holder, or by a reviewer of this name."),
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
    from stream_nb.lifecycle.selection import Selection

    selection, is_empty, table = Selection.of(options), True, Columns()
    engine = opened(options)
    found = engine.records(selection, awaiting, limit, stage_bars())
    while some := list(islice(found, _AT_A_TIME)):
        if json:
            print_json(*some)
        else:
            say(*table.lines([_HEADER] * is_empty + list(map(_row, some))))
        is_empty = False
    if is_empty:
        notice(f"Found no such {'awaiting message' if awaiting else 'record'} in model {engine.name!r}.")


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
def revert(json: bool, **options: Any) -> None:
    """Take labels back.

    Each id returns to its latest other label, or is retracted if it has none. Sending the same feedback
    again does not undo this. If it is interrupted, run it again with the same selectors.
    """
    engine = opened(options)
    question = f"Take back the labels of {{}} in model {engine.name!r}?"
    result = _carefully(engine.revert, question, ("restored", "retracted", "superseded"), options)
    restored, retracted = count(result["restored"], "record"), f"{result['retracted']:,}"
    would = f"Would restore {restored} to an earlier label, and retract {retracted}. Nothing was changed."
    done = f"Restored {restored} to an earlier label, and retracted {retracted}."
    lines = [would if options["dry_run"] else done]
    if stay := result["superseded"]:
        lines.append(f"For {count(stay, 'record')}, another label was already in force, and stays.")
    answer(json, result, *lines)


@command(
    examples="""
    stream-nb erase --where customer=c-1042 --dry-run
    stream-nb erase --contains "Jane Zwicky" --yes
    """,
    writes=True,
)
@_safeguards
@json_option
@_selectors
def erase(json: bool, **options: Any) -> None:
    """Unlearn records, and remove their content for good.

    Reaches the ledger, awaiting messages, the candidate and the previous model, and says what it cannot
    reach. A replay does not bring the ids back. If it is interrupted, run it again.
    """
    engine = opened(options)
    result = _carefully(engine.erase, f"Erase {{}} from model {engine.name!r} for good?", ["erased"], options)
    erased = count(result["erased"], "record")
    done = f"Would erase {erased}. Nothing was changed." if options["dry_run"] else f"Erased {erased}."
    answer(json, result, done, *result["out_of_reach"])


def _carefully(
    work: Callable[..., dict[str, Any]], question: str, counts: Iterable[str], options: RawOptions
) -> dict[str, Any]:
    """Does a dry run first, and asks with the sum of its `counts`, unless the options say otherwise."""
    from stream_nb.lifecycle.selection import Selection

    selection = Selection.of(options)
    if options["dry_run"] or not options["yes"]:
        found = work(selection, dry_run=True, progress=stage_bars("Counting"))
        if options["dry_run"]:
            return found
        ask(question.replace("{}", count(sum(found[name] for name in counts), "record"), 1))
    return work(selection, dry_run=False, progress=stage_bars())


def _row(record: Mapping[str, Any]) -> list[str]:
    fields = record.get("counts", {}) | record.get("numeric", {}) | record.get("categorical", {})
    content = " ".join([record.get("text", ""), *record.get("tokens", ()), _pairs(fields)])
    earlier = (_label(one) + " (reverted)" * one["reverted"] for one in record["history"])
    return [
        record["id"] or "-",
        _label(record),
        record["label_source"],
        record["ts"][:19].replace("T", " "),
        _pairs(record["meta"]),
        ", ".join(earlier),
        excerpt(content),
    ]


def _label(labelling: Mapping[str, Any]) -> str:
    return "-" if labelling["label"] is None else label_text(labelling["label"])


def _pairs(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


_partial_switch = switch("--partial", help="Go on without feedback that has left the ledger meanwhile.")


@command(
    examples="""
    stream-nb rebuild --ngrams 2
    stream-nb rebuild --stem off --no-html
    stream-nb rebuild --balance under
    """,
    writes=True,
)
@click.option(
    "--balance",
    type=click.Choice(["over", "under"], case_sensitive=False),
    metavar="over|under",
    help="Give all classes the size of the largest, or of the smallest.",
)
@switch(
    "--partial", help="Go on although records have left the ledger, or lack the text that a change needs."
)
@json_option
@takes(FEATURES, heading="Features (those that are left out stay as the model has them)")
def rebuild(balance: str | None, partial: bool, json: bool, **options: Any) -> None:
    """Make a candidate with other features, from the ledger.

    The model goes on learning and tagging as it is. `compare` measures the candidate, and `promote` puts it
    in the model's place. An earlier candidate is replaced.
    """
    engine = opened(options)
    result = engine.rebuild(Choices.of(options, FEATURES), balance, partial, stage_bars())
    model = engine.describe()
    features = feature_changes(model["settings"], model["candidate"]["features"])
    weight = f" that weigh {result['documents']:,}" if result["documents"] != result["records"] else ""
    size = f"{count(result['records'], 'record')}{weight}, and {count(result['vocabulary'], 'token')}"
    built = f"Built '{engine.name}@candidate' with {features}: {size}."
    then = "Measure it with 'stream-nb compare', and switch to it with 'stream-nb promote'."
    answer(json, result, built, then, notices=result["notices"])


@command(examples="stream-nb promote --model tickets", writes=True)
@_partial_switch
@json_option
def promote(**options: Any) -> None:
    """Make the candidate the live model.

    It first learns what the model has learned since `rebuild`. Running workers follow with no restart. The
    old model stays as NAME@previous until it is dropped.
    """
    _switch(promoting=True, options=options)


@command(examples="stream-nb rollback --model tickets", writes=True)
@_partial_switch
@json_option
def rollback(**options: Any) -> None:
    """Make the previous model the live one again.

    It first learns what the model has learned since `promote`. Running workers follow with no restart. The
    model that it replaces becomes the candidate.
    """
    _switch(promoting=False, options=options)


def _switch(promoting: bool, options: RawOptions) -> None:
    engine = opened(options)
    role, way_back = ("previous", "rollback") if promoting else ("candidate", "promote")
    before = engine.describe()["settings"]
    result = (engine.promote if promoting else engine.rollback)(options["partial"], stage_bars())
    features = feature_changes(before, engine.describe()["settings"])
    answer(
        options["json"],
        result,
        f"Switched model {engine.name!r}, at version {result['version']:,}. It now has {features}.",
        f"The old one is kept as '{engine.name}@{role}' until it is dropped, "
        f"and 'stream-nb {way_back}' returns to it.",
        notices=result["notices"],
    )
