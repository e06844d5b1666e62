"""`stream-nb tag`."""

import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.command import command, opened, typed
from stream_nb.cli.console import write
from stream_nb.cli.exits import SOME_REJECTED
from stream_nb.cli.options import READING, SCORING, embeddings_option, takes
from stream_nb.core import bounds
from stream_nb.core.settings import SCORING_OPTIONS

if TYPE_CHECKING:
    from stream_nb.cli.predictions import Formatter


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

    from stream_nb.cli.reading import InputFiles
    from stream_nb.engine.upkeep import Background
    from stream_nb.formats.parsing import RecordParser

    with (
        opened(options, stored=("embeddings",), own=SCORING_OPTIONS) as engine,
        InputFiles(files, options, labelled=False, fields=engine.fields) as reading,
        ExitStack() as upkeep,
    ):
        model = engine.current(fresh=True)
        model.featurizer.load()
        if engine.needs_idle_upkeep:
            engine.keep_up()
            model = engine.current(fresh=True)
            upkeep.enter_context(Background(engine.keep_up_aside))
        formatter = _formatter(output_format)(model.labels, reading.files, top, explain, keep_input)
        if not files:
            parser = RecordParser(limits=engine.options.limits, feedback=False)
            originals = [{"text": one.encode(errors="replace").decode()} for one in text]
            items = parser.parse_many(originals)
            tagged = engine.tag(items, top=top, explain=explain)
            write(formatter.lines(tagged, items, originals.__getitem__))
            if tagged.rejects:
                write(formatter.end())
                raise click.exceptions.Exit(SOME_REJECTED)
        for batch in reading.batches(bounds.records_per_step(len(model.labels))):
            tagged = engine.tag(batch.items, top=top, explain=explain)
            for index, error in tagged.rejects:
                reading.reject(batch, index, error)
            write(formatter.lines(tagged, batch.items, batch.original, batch))
        write(formatter.end())
    reading.finish()


def _formatter(name: str) -> "type[Formatter]":
    if name == "parquet":
        from stream_nb.cli.parquet_output import ParquetFormatter  # slow to import

        return ParquetFormatter
    from stream_nb.cli.predictions import FORMATTERS

    return FORMATTERS[name]
