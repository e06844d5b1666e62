"""The commands that learn and tag files, and that say which records a person should look at."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.command import command, input_files, opened, routed, typed
from stream_nb.cli.console import (
    SOME_REJECTED,
    answer,
    count,
    notice,
    print_json,
    progress,
    stage_bars,
    tuning_progress,
    write,
)
from stream_nb.cli.options import (
    READING,
    SCORING,
    STORED,
    embeddings_option,
    json_option,
    takes,
)
from stream_nb.core import bounds
from stream_nb.core.background import Background
from stream_nb.core.batch import Batch
from stream_nb.core.errors import StreamNBError
from stream_nb.core.options import RawOptions
from stream_nb.core.records import Tally
from stream_nb.core.services import FILE_ROUTING
from stream_nb.core.settings import Limits

if TYPE_CHECKING:
    from stream_nb.cli.reading import InputFiles
    from stream_nb.engine.engine import Engine
    from stream_nb.engine.files import Destination
    from stream_nb.engine.routed_tags import Tags
    from stream_nb.engine.router import Router
    from stream_nb.model.state import Model


@command(
    examples="""
    stream-nb learn tickets.csv
    stream-nb learn export.csv --text-field subject --text-field body --label-field team --model tickets
    stream-nb learn tickets.csv --model 'ws-{workspace}' --target team --multi-target tags
    stream-nb learn sms.tsv --columns label,text
    stream-nb learn tickets.xlsx --sheet Closed
    stream-nb learn ham.mbox spam.mbox --label-from-folder
    echo '{"id": "7", "label": "ham"}' | stream-nb learn -
    """,
    writes=True,
)
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--again", is_flag=True, help="Learn from the start, even what has been learned before.")
@json_option
@takes(READING, STORED, FILE_ROUTING)
def learn(files: tuple[str, ...], again: bool, json: bool, **options: Any) -> None:
    """Learn labelled records from files.

    Reads JSON Lines, a JSON array, CSV, TSV, Parquet, workbooks, fastText files, mail and a mended --rejects
    file, gzipped or not, and a folder of messages or Parquet files; - is standard input. Creates the model if
    needed. An interrupted or grown file resumes, and a finished one is skipped.
    """
    from stream_nb.engine.files import OneModel

    if router := routed(options, stored=STORED):
        return _learn_routed(router, files, again, json, options)
    engine = opened(options, stored=STORED)
    reading = input_files(files, options, engine.fields, labelled=True, meta=True)
    # Decided for all files first, so that a file's position is never split between no model and this one.
    if not engine.exists and _can_start_a_model(reading, engine.name):
        engine.create()
    tally = _learned(reading, OneModel(engine), again)
    with tuning_progress() as advance:
        engine.finish(advance)
    if not engine.exists:
        notice(f"No record has both content and a label, so model {engine.name!r} was not created.")
    answer(json, tally.to_dict(engine.options.fields.may_skip), _tally_line(tally), *_model_line(engine))
    reading.finish()


def _learn_routed(
    router: "Router", files: tuple[str, ...], again: bool, json: bool, options: RawOptions
) -> None:
    from stream_nb.engine.routed_files import RoutedModels, check_columns

    reading = input_files(files, options, router.fields, None if router.route.targets else True, meta=True)
    check_columns(reading.files, router.route, feedback=True)
    tally = _learned(reading, RoutedModels(router), again)
    with progress("Tuning", unit=" models") as advance:
        router.pool.finish(advance)
    listing = f"`stream-nb models --model '{router.route.pattern}'` lists the models."
    noun = "answer" if router.route.targets else "record"
    answer(json, tally.to_dict(may_skip=True), _tally_line(tally, noun), listing)
    reading.finish()


def _learned(reading: "InputFiles", into: "Destination", again: bool) -> Tally:
    from stream_nb.engine.files import FileLearning

    tally = Tally()
    for file in reading.files:
        learning = FileLearning(file, into, again=again, reject=reading.reject, notice=notice)
        learning.run(partial(reading.watched, file))
        tally.add(learning.tally)
    return tally


def _can_start_a_model(reading: "InputFiles", name: str) -> bool:
    if any(file.may_teach() for file in reading.files):
        return True
    for file in reading.files:
        if not file.layout.has_content:
            raise StreamNBError(
                f"{file.name} has no text, and there is no model {name!r} with records to label by id. "
                "Name the text with --text-field, or check --model and --store."
            )
    return False


def _tally_line(tally: Tally, noun: str = "record") -> str:
    others = {
        f"corrected {tally.corrected:,}": tally.corrected,
        f"retracted {tally.retracted:,}": tally.retracted,
        f"passed over {count(tally.duplicates, 'duplicate')}": tally.duplicates,
        f"skipped {tally.skipped:,}": tally.skipped,
        f"rejected {tally.rejected:,}": tally.rejected,
    }
    return ", ".join([f"Learned {count(tally.learned, noun)}", *filter(others.get, others)]) + "."


def _model_line(engine: "Engine") -> Iterator[str]:
    if engine.exists:
        model = engine.refresh()
        yield (
            f"Model {model.name!r} has {count(model.records, 'record')} in "
            f"{count(len(model.labels), 'class', 'classes')}, and {count(model.vocabulary, 'token')}."
            + ("" if model.trained else " It needs two classes before it can tag.")
        )


@command(
    examples="""
    stream-nb tag --text "my card was charged twice"
    stream-nb tag --text "my card was charged twice" --explain --output-format table
    stream-nb tag inbox.csv --text-field body --keep-input --output-format csv > tagged.csv
    stream-nb tag inbox.parquet --keep-input --output-format parquet > tagged.parquet
    tail -f messages.jsonl | stream-nb tag - --top 1
    """
)
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option("--text", multiple=True, metavar="TEXT", help="Tag this text instead of files. Repeatable.")
@click.option("--top", type=click.IntRange(min=1), metavar="K", help="Give only the K likeliest classes.")
@click.option("--explain", is_flag=True, help="Add the features that put the winner ahead.")
@click.option("--keep-input", is_flag=True, help="Add the original record.")
@click.option(
    "--output-format",
    type=click.Choice(["json", "csv", "parquet", "table"], case_sensitive=False),
    default="json",
    metavar="json|csv|parquet|table",
    show_default=True,
    help="JSON Lines, CSV for a spreadsheet, Parquet with typed columns, or a table to read.",
)
@embeddings_option
@takes(READING, SCORING, FILE_ROUTING)
def tag(
    files: tuple[str, ...],
    text: tuple[str, ...],
    top: int | None,
    explain: bool,
    keep_input: bool,
    output_format: str,
    **options: Any,
) -> None:
    """Predict a label for each record, in order.

    Reads the same kinds of file as `learn`; - is standard input. Scoring options apply to this run only.
    """
    if files and typed("text"):
        raise click.UsageError("Give files or --text, not both. Put quotes around a text that has spaces.")
    if not files and not text:
        raise click.UsageError("Give a file, - for standard input, or --text.")
    if output_format == "parquet" and sys.stdout.isatty():
        raise click.UsageError("Parquet cannot be shown on a terminal. Add > tagged.parquet.")

    from stream_nb.cli.predictions import Texts, formatter_for
    from stream_nb.engine.lots import Lot
    from stream_nb.engine.routed_files import check_columns, lot_of
    from stream_nb.formats.parsing import RecordParser
    from stream_nb.python.routed_columns import RoutedColumns

    formatter = partial(formatter_for(output_format), _top=top, _explain=explain, _keep_input=keep_input)
    if router := routed(options, stored=("embeddings",), own=SCORING):
        if router.route.fields and not files:
            raise click.UsageError(f"--text has no {router.route.fields[0]}. Give --model a tenant's name.")
        reading = input_files(files, options, router.fields, labelled=False, meta=True)
        check_columns(reading.files, router.route, feedback=False)
        output = formatter([], reading.files, _routed=RoutedColumns(router.route, explain))
        step = router.next_step(5000)
    else:
        engine = opened(options, stored=("embeddings",), own=SCORING)
        reading = input_files(files, options, engine.fields, labelled=False, meta=True)
        model = _ready_to_tag(engine)
        output = formatter(model.labels, reading.files, _multi_label=model.settings.multi_label)
        step = bounds.records_per_step(len(model.labels))

    def tagged(lot: Lot) -> "Tags":
        return (
            router.tag(lot, top=top, explain=explain)
            if router
            else engine.tag(lot.items, top=top, explain=explain)
        )

    if not files:
        originals = [{"text": one.encode(errors="replace").decode()} for one in text]
        lot = Lot.of(originals, RecordParser(limits=Limits.of(options), feedback=False))
        write(output.lines(answers := tagged(lot), Texts(lot.items, lot.original)))
        if answers.rejects:
            write(output.end())
            raise click.exceptions.Exit(SOME_REJECTED)
    for batch in reading.batches(step):
        answers = tagged(lot_of(batch))
        for index, error in answers.rejects:
            reading.reject(batch, index, error)
        write(output.lines(answers, batch))
    write(output.end())
    reading.finish()


def _ready_to_tag(engine: "Engine") -> "Model":
    engine.current(fresh=True).featurizer.load()
    if engine.needs_idle_upkeep:
        engine.keep_up()
        click.get_current_context().with_resource(Background(engine.keep_up_aside))
    return engine.current(fresh=True)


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
    engine = opened(options, stored=("embeddings",))
    reading = input_files(files, options, engine.fields, labelled=False)
    if files:
        if not engine.exists:
            notice(f"There is no model {engine.name!r} yet, so these are a varied choice at random.")
        batches = reading.batches(unfit=Batch.untaggable)
        found = engine.suggest_from(((batch.items, batch.as_object) for batch in batches), wanted)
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
    engine = opened(options)
    found = engine.audit(limit, stage_bars()).records
    if found:
        print_json(*found)
    else:
        notice(f"Found no label in model {engine.name!r} that the other records speak against.")
