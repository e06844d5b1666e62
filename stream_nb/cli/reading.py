"""A command's input files: checked first, read under a progress bar, and with their rejects reported."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Self

import click

from stream_nb.cli.console import count, notice, progress
from stream_nb.cli.exits import SOME_REJECTED
from stream_nb.errors import InvalidRecord, flag
from stream_nb.files import Batch, RecordFile
from stream_nb.files.rejects import RejectsFile
from stream_nb.settings import RawOptions

_SHOWN = 20


class Reading(ExitStack):
    def __init__(self, paths: Sequence[str], options: RawOptions, *, labelled: bool | None = None) -> None:
        super().__init__()
        if list(paths).count("-") > 1:
            raise click.UsageError("Standard input can be read only once. Give - once.")
        self.files = [_checked(path, options, labelled) for path in paths]
        self.rejected = 0
        self._kept = RejectsFile(options["rejects"], paths) if options.get("rejects") else None
        # Where nothing else keeps them, a log gets every reject.
        self._shown = _SHOWN if self._kept or sys.stderr.isatty() else sys.maxsize
        for file in self.files:
            for line in file.layout.notices:
                notice(line)

    def __enter__(self) -> Self:
        if self._kept:
            self.callback(self._kept.close)
        return self

    def batches(self, size: int = 5000) -> Iterator[Batch]:
        """Every file's batches in turn. Records that could not be read have been reported already."""
        for file in self.files:
            for batch in self.watched(file, file.batches(size)):
                for index, item in enumerate(batch.items):
                    if isinstance(item, InvalidRecord):
                        self.reject(batch, index, item)
                yield batch

    def watched(self, file: RecordFile, batches: Iterable[Batch]) -> Iterator[Batch]:
        bar = self.enter_context(ExitStack())  # An error must find the bar gone before it is printed.
        advance = bar.enter_context(progress(file.name, file.text.size, "B"))
        advance(file.text.bytes_read)
        file.text.progress = advance
        yield from batches
        bar.close()

    def reject(self, batch: Batch, index: int, error: InvalidRecord) -> None:
        """Report a record, once however often it is named."""
        if index in batch.reported:
            return
        batch.reported.add(index)
        self.rejected += 1
        if self._kept:
            self._kept.keep(batch.file.name, batch.lines[index], batch.raws[index], error)
        if self.rejected <= self._shown:
            notice(f"{batch.file.name}, line {batch.lines[index]}: {error.summary(flag)}")

    def finish(self) -> None:
        """End the command with its exit code, if records were rejected."""
        if not self.rejected:
            return
        shown = f", of which {self._shown} are shown" if self.rejected > self._shown else ""
        where = f"They are kept in {self._kept.path}." if self._kept else "Use --rejects FILE to keep them."
        notice(f"Rejected {count(self.rejected, 'record')}{shown}. {where}")
        raise click.exceptions.Exit(SOME_REJECTED)


def _checked(path: str, options: RawOptions, labelled: bool | None) -> RecordFile:
    with progress(f"Checking {path}", unit="B") as advance:
        return RecordFile(path, options, labelled=labelled, progress=advance)
