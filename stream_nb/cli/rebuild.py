"""Commands that change a model's features under running workers: rebuild, promote and rollback."""

from collections.abc import Callable
from typing import Any

import click

from stream_nb.cli.command import command
from stream_nb.cli.console import count, notice, print_json, say, stage_bars
from stream_nb.cli.options import (
    FEATURES,
    json_option,
    switch,
    takes,
)
from stream_nb.cli.summary import feature_changes
from stream_nb.core.settings import FEATURE_OPTIONS, Choices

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
    from msgspec.structs import asdict

    from stream_nb.lifecycle import rebuild as rebuilding
    from stream_nb.model.state import read_model
    from stream_nb.store import open_store

    with open_store(options["store"], options["model"]) as store:
        result = rebuilding.rebuild(
            store, Choices.of(options, FEATURE_OPTIONS), balance, partial, stage_bars()
        )
        candidate = store.in_role("candidate")
        features = feature_changes(*(asdict(read_model(one).settings) for one in (store, candidate)))
    for sentence in result["notices"]:
        notice(sentence)
    if json:
        print_json(result)
        return
    weight = f" that weigh {result['documents']:,}" if result["documents"] != result["records"] else ""
    size = f"{count(result['records'], 'record')}{weight}, and {count(result['vocabulary'], 'token')}"
    say(f"Built {candidate.model!r} with {features}: {size}.")
    say("Measure it with 'stream-nb compare', and switch to it with 'stream-nb promote'.")


@command(examples="stream-nb promote --model tickets", writes=True)
@_partial_switch
@json_option
def promote(**options: Any) -> None:
    """Make the candidate the live model.

    It first learns what the model has learned since `rebuild`. Running workers follow with no restart. The
    old model stays as NAME@previous until it is dropped.
    """
    from stream_nb.lifecycle import switch as switching

    _switch(switching.promote, "previous", "'stream-nb rollback' returns to it", **options)


@command(examples="stream-nb rollback --model tickets", writes=True)
@_partial_switch
@json_option
def rollback(**options: Any) -> None:
    """Make the previous model the live one again.

    It first learns what the model has learned since `promote`. Running workers follow with no restart. The
    model that it replaces becomes the candidate.
    """
    from stream_nb.lifecycle import switch as switching

    _switch(switching.rollback, "candidate", "'stream-nb promote' returns to it", **options)


def _switch(
    run: Callable[..., dict[str, Any]],
    role: str,
    way_back: str,
    *,
    partial: bool,
    json: bool,
    store: str,
    model: str,
) -> None:
    """`role` is the one that the replaced model gets."""
    from msgspec.structs import asdict

    from stream_nb.model.state import read_model
    from stream_nb.store import open_store

    with open_store(store, model) as opened:
        before = read_model(opened).settings
        result = run(opened, partial, stage_bars())
        features = feature_changes(asdict(before), asdict(read_model(opened).settings))
    for sentence in result["notices"]:
        notice(sentence)
    if json:
        print_json(result)
    else:
        say(f"Switched model {model!r}, at version {result['version']:,}. It now has {features}.")
        say(f"The old one is kept as '{model}@{role}' until it is dropped, and {way_back}.")
