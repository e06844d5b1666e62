"""A command's input files: checked first, read under a progress bar, and with their rejects reported."""

import gc
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import click
import msgspec
from msgspec.structs import replace

from stream_nb.cli.console import SOME_REJECTED, count, notice, progress
from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord, InvalidSetting, StreamNBError, flag
from stream_nb.core.options import RawOptions
from stream_nb.core.records import Record, Rejects, members
from stream_nb.core.settings import KAFKA_KEY, FileOptions, InputFields, Limits
from stream_nb.formats.files import FileBatch, RecordFile, files_at
from stream_nb.formats.files.layout import listed
from stream_nb.formats.files.spelling import AMBIGUOUS_MARKS, MISSING_MARKS, shortened

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_MOST_LABELS = 1000  # that are remembered, to compare their parts
_TIGHT_LIST = re.compile(r"""[,;|]\S|^[\[{]["']""")  # prose has a space after a comma
_SHOWN = 20  # rejects that are printed on a terminal, or when a file keeps them all


class InputFiles(ExitStack):
    def __init__(
        self, paths: Sequence[str], options: RawOptions, fields: InputFields, labelled: bool | None
    ) -> None:
        super().__init__()
        if list(paths).count("-") > 1:
            raise click.UsageError("Standard input can be read only once. Give - once.")
        # One settings file serves topics and files, and files have no keys.
        ids = tuple(name for name in fields.id_fields if name != KAFKA_KEY) or ("id",)
        how = FileOptions.of(options, fields=replace(fields, id_fields=ids), limits=Limits.of(options))
        self._given = [[_checked(name, how, labelled) for name in files_at(path, how)] for path in paths]
        self.files = list(chain(*self._given))
        self.rejected = self.skipped = 0
        self._kept = self.enter_context(_rejects_file(how.rejects, self.files)) if how.rejects else None
        # Where nothing else keeps them, a log gets every reject.
        self._shown = _SHOWN if self._kept or sys.stderr.isatty() else sys.maxsize
        self._noticed: set[str] = set()
        self._labels: set[str] = set()
        for file in self.files:
            self._point_out(file, Batch.blank(0))
        # Batches are many small objects without cycles. By default, looking for some takes a tenth of `tag`.
        self.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)

    def _point_out(self, file: RecordFile, items: Batch) -> None:
        """Give each notice once."""
        doubts = [(kind, f"{file.name}: {text}") for kind, text in _doubtful_values(items, self._labels)]
        for kind, text in [*((text, text) for text in file.layout.notices), *doubts]:
            if kind not in self._noticed:
                self._noticed.add(kind)
                notice(text)

    def batches(
        self, size: int = 5000, *, of: int | None = None, unfit: Callable[[Batch], Rejects] = lambda items: []
    ) -> Iterator[FileBatch]:
        """Every file's batches in turn, or only those `of` one path, by its place.

        Records that an option passes over are left out. Those that could not be read have been reported,
        and so have those that are `unfit` for the command.
        """
        for file in self.files if of is None else self._given[of]:
            for batch in self.watched(file, file.batches(size)):
                self.skipped += batch.drop_skipped()
                for index, error in batch.items.rejects() + unfit(batch.items):
                    self.reject(batch, index, error)
                if batch.items:
                    yield batch

    def messages(self, of: int) -> Iterator[Record]:
        """The records of one path that can be tagged."""
        for batch in self.batches(of=of, unfit=Batch.untaggable):
            yield from (item for item in batch.items if isinstance(item, Record) and item.has_content)

    def watched(self, file: RecordFile, batches: Iterable[FileBatch]) -> Iterator[FileBatch]:
        bar = self.enter_context(ExitStack())  # An error must find the bar gone before it is printed.
        advance = bar.enter_context(progress(file.name, file.text.size, "B"))
        advance(file.text.bytes_read)
        file.text.progress = advance
        for batch in batches:
            self._point_out(file, batch.items)
            yield batch
        bar.close()

    def reject(self, batch: FileBatch, index: int, error: InvalidRecord) -> None:
        """Report a record, once however often it is named."""
        if index in batch.reported:
            return
        batch.reported.add(index)
        self.rejected += 1
        if self._kept:
            kept = batch.reject_entry(index)
            fault = {"reason": error.reason, "error": error.detail(flag).encode(errors="replace").decode()}
            entry = {"file": kept["file"], "line": kept["line"], **fault}
            entry |= {
                key: value for key, value in kept.items() if key not in entry and value not in (None, {})
            }
            self._kept.write(msgspec.json.encode(entry) + b"\n")
        if self.rejected <= self._shown:
            place = batch.place(index)
            if not batch.file.text.is_folder:
                place += f", {batch.file.layout.unit} {batch.lines[index]}"
            notice(f"{place}: {error.summary(flag)}")

    def finish(self) -> None:
        """End the command with its exit code, if records were rejected."""
        if self.skipped:
            notice(f"Skipped {count(self.skipped, 'record')}.")
        if not self.rejected:
            return
        shown = f", of which {self._shown} are shown" if self.rejected > self._shown else ""
        where = f"They are kept in {self._kept.name}." if self._kept else "Use --rejects FILE to keep them."
        notice(f"Rejected {count(self.rejected, 'record')}{shown}. {where}")
        raise click.exceptions.Exit(SOME_REJECTED)


def _rejects_file(path: str, inputs: Sequence[RecordFile]) -> BinaryIO:
    """Only ever appended to: a resumed run does not see the rejects of the run before it again."""
    if Path(path).exists() and any(file.path != "-" and Path(path).samefile(file.path) for file in inputs):
        raise InvalidSetting(f"--rejects names an input, {path}. Choose another file.")
    try:
        return Path(path).open("ab", buffering=0)
    except OSError as error:
        raise StreamNBError(f"Cannot write {path}: {error.strerror}. Check --rejects.") from None


def _checked(path: str, options: FileOptions, labelled: bool | None) -> RecordFile:
    with progress(f"Checking {path}", unit="B") as advance:
        return RecordFile(path, options, labelled=labelled, progress=advance)


def _doubtful_values(batch: Batch, labels: set[str]) -> Iterator[tuple[str, str]]:
    """Each kind of doubt that the records raise, with its notice. `labels` gathers those seen so far."""
    records = [item for item in batch.others.values() if isinstance(item, Record)]
    given = {*batch.labels, *(record.label for record in records)}
    new = {str(label) for some in given for label in members(some)} - labels
    categories = {value for record in records if record.categorical for value in record.categorical.values()}
    metas = (*batch.metas.values(), *(record.meta for record in records if record.meta))
    kept = {value for meta in metas for value in meta.values()}
    if rounded := listed(shortened(kept)[:3]):
        yield (
            "rounded",
            f"a spreadsheet has rounded meta values such as {rounded}. For --where, export them as text.",
        )
    for kind, values in ("label", new), ("category", categories), ("id", batch.ids), ("meta value", kept):
        for mark in sorted((MISSING_MARKS | AMBIGUOUS_MARKS).intersection(values)):
            yield kind + mark, f"{mark!r} is read as a real {kind}. If it means that there is none, blank it."
    if new and len(labels) < _MOST_LABELS:
        labels |= new
        if lists := listed(_lists(sorted(labels))):
            remedy = "See --multi-label and --label-separator."
            yield "lists", f"labels such as {lists} look like lists, but each is read as one class. {remedy}"


def _lists(labels: list[str]) -> list[str]:
    """
    >>> _lists(["Food, drink", "a|b", "['spam']", "ham", "ham; urgent"])
    ['a|b', "['spam']", 'ham; urgent']
    """
    parts = {label: set(re.split(r"[,;|，；、] ?", label.casefold())) - {""} for label in labels}
    uses = Counter(part for some in parts.values() for part in some)
    shares_a_part = {
        label for label, some in parts.items() if len(some) > 1 and any(uses[p] > 1 for p in some)
    }
    return [label for label in labels if label in shares_a_part or _TIGHT_LIST.search(label)]
