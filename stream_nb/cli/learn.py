"""The commands that learn and tag files, and that say which records a person should look at."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.command import command, input_files, opened, typed
from stream_nb.cli.console import (
    SOME_REJECTED,
    answer,
    count,
    notice,
    print_json,
    stage_bars,
    tuning_progress,
    write,
)
from stream_nb.cli.options import READING, SCORING, STORED, embeddings_option, json_option, takes
from stream_nb.core import bounds
from stream_nb.core.background import Background
from stream_nb.core.batch import Batch
from stream_nb.core.errors import StreamNBError
from stream_nb.core.records import Tally

if TYPE_CHECKING:
    from stream_nb.cli.reading import InputFiles
    from stream_nb.engine.engine import Engine


@command(
    examples="""
    stream-nb learn tickets.csv
    stream-nb learn export.csv --text-field subject --text-field body --label-field team --model tickets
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
@takes(READING, STORED)
def learn(files: tuple[str, ...], again: bool, json: bool, **options: Any) -> None:
    """Learn labelled records from files.

    Reads JSON Lines, a JSON array, CSV, TSV, Parquet, workbooks, fastText files, mail and a mended --rejects
    file, gzipped or not, and a folder of messages or Parquet files; - is standard input. Creates the model if
    needed. An interrupted or grown file resumes, and a finished one is skipped.
    """
    from stream_nb.engine.files import FileLearning

    tally = Tally()
    engine = opened(options, stored=STORED)
    reading = input_files(files, options, engine.fields, labelled=True, meta=True)
    # Decided for all files first, so that a file's position is never split between no model and this one.
    if not engine.exists and _can_start_a_model(reading, engine.name):
        engine.create()
    for file in reading.files:
        learning = FileLearning(file, engine, again=again, reject=reading.reject, notice=notice)
        learning.run(partial(reading.watched, file))
        tally.add(learning.tally)
    with tuning_progress() as advance:
        engine.finish(advance)
    if not engine.exists:
        notice(f"No record has both content and a label, so model {engine.name!r} was not created.")
    answer(json, tally.to_dict(engine.options.fields.may_skip), *_summary(tally, engine))
    reading.finish()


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


def _summary(tally: Tally, engine: "Engine") -> Iterator[str]:
    others = {
        f"corrected {tally.corrected:,}": tally.corrected,
        f"retracted {tally.retracted:,}": tally.retracted,
        f"passed over {count(tally.duplicates, 'duplicate')}": tally.duplicates,
        f"skipped {tally.skipped:,}": tally.skipped,
        f"rejected {tally.rejected:,}": tally.rejected,
    }
    yield ", ".join([f"Learned {count(tally.learned, 'record')}", *filter(others.get, others)]) + "."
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
@takes(READING, SCORING)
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
    from stream_nb.formats.parsing import RecordParser

    engine = opened(options, stored=("embeddings",), own=SCORING)
    reading = input_files(files, options, engine.fields, labelled=False, meta=True)
    model = engine.current(fresh=True)
    model.featurizer.load()
    if engine.needs_idle_upkeep:
        engine.keep_up()
        model = engine.current(fresh=True)
        click.get_current_context().with_resource(Background(engine.keep_up_aside))
    formatter = formatter_for(output_format)(
        model.labels, reading.files, top, explain, keep_input, model.settings.multi_label
    )
    if not files:
        parser = RecordParser(limits=engine.options.limits, feedback=False)
        originals = [{"text": one.encode(errors="replace").decode()} for one in text]
        items = parser.parse_many(originals)
        tagged = engine.tag(items, top=top, explain=explain)
        write(formatter.lines(tagged, Texts(items, originals.__getitem__)))
        if tagged.rejects:
            write(formatter.end())
            raise click.exceptions.Exit(SOME_REJECTED)
    for batch in reading.batches(bounds.records_per_step(len(model.labels))):
        tagged = engine.tag(batch.items, top=top, explain=explain)
        for index, error in tagged.rejects:
            reading.reject(batch, index, error)
        write(formatter.lines(tagged, batch))
    write(formatter.end())
    reading.finish()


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
    found = engine.audit(limit, stage_bars())
    if found:
        print_json(*found)
    else:
        notice(f"Found no label in model {engine.name!r} that the other records speak against.")
