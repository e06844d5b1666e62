"""Commands that make, change, show and delete models."""

from typing import Any

import click

from stream_nb.cli.command import command
from stream_nb.cli.console import confirmed, notice, print_json, say, tuning_progress
from stream_nb.cli.options import (
    STORED,
    json_option,
    takes,
)
from stream_nb.cli.summary import info_lines, shown
from stream_nb.core.errors import flag
from stream_nb.core.settings import FEATURE_OPTIONS, FEEDBACK_OPTIONS, SCORING_OPTIONS, Choices, given


@command(examples="stream-nb create --model tickets --ngrams 2 --stem english --await-labels 7d", writes=True)
@json_option
@takes(STORED)
def create(json: bool, **options: Any) -> None:
    """Make an empty model with its settings.

    `learn` and `worker learn` also create a model when they need one.
    """
    from stream_nb.model.creation import create_model
    from stream_nb.monitoring.describe import describe
    from stream_nb.store import open_store

    with open_store(options["store"], options["model"]) as store:
        create_model(store, Choices.of(options))
        if json:
            print_json(describe(store))
        else:
            say(f"Created model {store.model!r} in {store.url}.")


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
    names = given(options, (*FEEDBACK_OPTIONS, *SCORING_OPTIONS, *FEATURE_OPTIONS))
    if not names:
        raise click.UsageError("Give a setting to change, such as --min-confidence 0.8.")
    from stream_nb.engine.upkeep import Upkeep
    from stream_nb.learning.committer import wait_briefly
    from stream_nb.model.creation import configure_model, doubts_about
    from stream_nb.monitoring.describe import describe
    from stream_nb.store import open_store

    with open_store(options["store"], options["model"]) as store:
        before = describe(store)["settings"]
        configured = configure_model(store, Choices.of(options))
        with tuning_progress() as advance:
            Upkeep(store, wait_briefly).tune_if_stale(advance)
        description = describe(store)
    if doubt := doubts_about(configured, configured.settings):
        notice(f"Warning: {doubt}")
    if json:
        print_json(description)
        return
    changed = {name: value for name, value in description["settings"].items() if value != before[name]}
    for name, value in changed.items():
        say(f"{flag(name)}: {shown(name, before[name])} -> {shown(name, value)}")
    if not changed:
        say(f"Model {store.model!r} has those settings already.")


@command(examples="stream-nb info --model tickets --top 10")
@click.option(
    "--top", type=click.IntRange(min=0), metavar="N", help="List each class's N most telling words."
)
@json_option
def info(top: int | None, json: bool, store: str, model: str) -> None:
    """Show a model's classes, settings and tuning."""
    from stream_nb.monitoring.describe import describe
    from stream_nb.store import open_store

    with open_store(store, model) as opened:
        description = describe(opened, top or 0)
    if json:
        print_json(description)
    else:
        for line in info_lines(description, opened.url):
            say(line)


@command(examples="stream-nb models --store redis://localhost:6379")
@json_option
def models(json: bool, store: str, model: str) -> None:
    """List the models in a store."""
    from stream_nb.cli.output import Columns
    from stream_nb.monitoring.describe import list_models
    from stream_nb.store import open_store

    with open_store(store, model) as opened:
        found = list_models(opened)
    if json:
        print_json(found)
    elif not found:
        notice(f"There are no models in {opened.url}. `stream-nb learn FILE` makes one.")
    else:
        rows = [[f"{v:,}" if isinstance(v, int) else v for v in one.values()] for one in found]
        for line in Columns(right=range(1, 5)).lines([[key.upper() for key in found[0]], *rows]):
            say(line)


@command(examples="stream-nb drop --model tickets --yes\nstream-nb drop --model tickets@previous")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@json_option
def drop(yes: bool, json: bool, store: str, model: str) -> None:
    """Delete a model, with all that it has learned.

    Its candidate and its previous model go with it. NAME@candidate or NAME@previous deletes only that one.
    """
    from stream_nb.model.creation import check_droppable
    from stream_nb.store import open_store

    with open_store(store, model) as opened:
        check_droppable(opened)
        if not (yes or confirmed(f"Delete model {model!r} from {opened.url} for good?")):
            raise click.ClickException(f"Model {model!r} was kept. Answer y, or give --yes, to delete it.")
        opened.drop()
    if json:
        print_json({"model": model, "dropped": True})
    else:
        say(f"Deleted model {model!r}.")
