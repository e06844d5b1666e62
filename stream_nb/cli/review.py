"""Commands that say where a person's time is best spent: suggest and audit."""

from typing import Any

import click

from stream_nb.cli.command import command
from stream_nb.cli.console import notice, print_json, stage_bars
from stream_nb.cli.options import (
    READING,
    embeddings_option,
    takes,
)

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
    from stream_nb.cli.reading import InputFiles, without_meta
    from stream_nb.core.settings import ModelOptions
    from stream_nb.engine.engine import Engine
    from stream_nb.review.queue import for_learning, suggest_awaiting
    from stream_nb.review.suggest import Wanted, suggest_from
    from stream_nb.store import open_store

    wanted = Wanted(limit, random_share)
    with (
        InputFiles(files, without_meta(options), labelled=False) as reading,
        open_store(options["store"], options["model"]) as store,
    ):
        engine = Engine(store, ModelOptions.of(options, stored=("embeddings",)))
        if files:
            if not engine.exists:
                notice(f"There is no model {store.model!r} yet, so these are a varied choice at random.")
            found = suggest_from(engine, reading.to_tag(), wanted)
        else:
            queue = suggest_awaiting(engine, wanted)
            found = [for_learning(record, engine.scorer.current()) for record in queue.records]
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
    from stream_nb.review import audit as auditing
    from stream_nb.store import open_store

    with open_store(options["store"], options["model"]) as store:
        found = auditing.audit(store, limit, stage_bars())
    if found:
        print_json(*found)
    else:
        notice(f"Found no label in model {store.model!r} that the other records speak against.")
