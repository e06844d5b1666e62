"""`stream-nb learn`."""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from stream_nb.cli.command import command, opened
from stream_nb.cli.console import count, notice, print_json, say, tuning_progress
from stream_nb.cli.options import READING, STORED, json_option, takes
from stream_nb.core.errors import StreamNBError
from stream_nb.core.records import Tally
from stream_nb.core.settings import STORED_OPTIONS

if TYPE_CHECKING:
    from stream_nb.cli.reading import InputFiles
    from stream_nb.model.state import Model


@command(
    examples="""
    stream-nb learn tickets.csv
    stream-nb learn export.csv --text-field subject --text-field body --label-field team --model tickets
    stream-nb learn sms.tsv --columns label,text
    stream-nb learn tickets.xlsx --sheet Closed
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

    Reads JSON Lines, a JSON array, CSV, TSV, Parquet, workbooks, fastText files and a mended --rejects file,
    gzipped or not, and a folder of Parquet files; - is standard input. Creates the model if needed. An
    interrupted or grown file resumes, and a finished one is skipped.
    """
    from stream_nb.cli.reading import InputFiles
    from stream_nb.engine.files import FileLearning

    tally = Tally()
    with (
        opened(options, stored=STORED_OPTIONS) as engine,
        InputFiles(files, options, labelled=True, fields=engine.fields) as reading,
    ):
        # Decided for all files first, so that a file's position is never split between no model and this one.
        if not engine.exists and _can_start_a_model(reading, engine.name):
            engine.create()
        for file in reading.files:
            learning = FileLearning(file, engine, again=again, reject=reading.reject, notice=notice)
            learning.run(partial(reading.watched, file))
            tally.add(learning.tally)
        with tuning_progress() as advance:
            engine.finish(advance)
        has_model, model = engine.exists, engine.refresh()
    if not has_model:
        notice(f"No record has both content and a label, so model {model.name!r} was not created.")
    if json:
        print_json(tally.to_dict(engine.options.fields.may_skip))
    else:
        _summarise(tally, model if has_model else None)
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


def _summarise(tally: Tally, model: "Model | None") -> None:
    others = {
        f"corrected {tally.corrected:,}": tally.corrected,
        f"retracted {tally.retracted:,}": tally.retracted,
        f"passed over {count(tally.duplicates, 'duplicate')}": tally.duplicates,
        f"skipped {tally.skipped:,}": tally.skipped,
        f"rejected {tally.rejected:,}": tally.rejected,
    }
    say(", ".join([f"Learned {count(tally.learned, 'record')}", *filter(others.get, others)]) + ".")
    if model:
        say(
            f"Model {model.name!r} has {count(model.records, 'record')} in "
            f"{count(len(model.labels), 'class', 'classes')}, and {count(model.vocabulary, 'token')}."
            + ("" if model.trained else " It needs two classes before it can tag.")
        )
