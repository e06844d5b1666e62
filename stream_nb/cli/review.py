"""Commands that say where a person's time is best spent: suggest and audit."""

from typing import Any

import click

from stream_nb.cli.command import command, input_files, opened
from stream_nb.cli.console import notice, print_json, stage_bars
from stream_nb.cli.options import READING, embeddings_option, takes

_limit_option = click.option(
    "--limit",
    type=click.IntRange(1, 10_000),
    default=20,
    show_default=True,
    metavar="N",
    help="The most records to give.",
)


@command(
    examples="""
    stream-nb suggest inbox.csv --limit 100 > to-label.jsonl
    stream-nb suggest --limit 50
    """
)
@click.argument("files", nargs=-1, metavar="[FILE]...")
@_limit_option
@click.option(
    "--random-share",
    type=click.FloatRange(0, 1),
    default=0.1,
    show_default=True,
    metavar="SHARE",
    help="How many of them are drawn at random, to measure accuracy with.",
)
@embeddings_option
@takes(READING)
def suggest(files: tuple[str, ...], limit: int, random_share: float, **options: Any) -> None:
    """Pick what is most worth labelling.

    Reads files, or without any, the messages that wait for a label under --await-labels. Prints JSON Lines:
    give each a label, and `learn` reads them back.
    """
    from stream_nb.review.queue import for_learning
    from stream_nb.review.suggest import Wanted

    wanted = Wanted(limit, random_share)
    with (
        opened(options, stored=("embeddings",)) as engine,
        input_files(files, options, engine.fields, labelled=False) as reading,
    ):
        if files:
            if not engine.exists:
                notice(f"There is no model {engine.name!r} yet, so these are a varied choice at random.")
            found = engine.suggest_from(reading.to_tag(), wanted)
        else:
            queue = engine.suggest_awaiting(wanted)
            found = [for_learning(record, engine.current()) for record in queue.records]
    if found:
        print_json(*found)
    else:
        notice("Found nothing that still needs a label.")
    reading.finish()


@command(examples="stream-nb audit --limit 50 > doubtful.jsonl")
@_limit_option
def audit(limit: int, **options: Any) -> None:
    """List the labels that are probably wrong, likeliest first.

    Scores each record as if it had never been learned, in short steps, beside running workers. Prints JSON
    Lines.
    """
    with opened(options) as engine:
        found = engine.audit(limit, stage_bars())
    if found:
        print_json(*found)
    else:
        notice(f"Found no label in model {engine.name!r} that the other records speak against.")
