"""Predictions as JSON Lines, CSV or a table, one batch at a time."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from stream_nb.cli.console import Columns, excerpt
from stream_nb.core.records import Combined, Item, Label, Prediction, Record, label_text, members
from stream_nb.engine.routed_tags import RoutedTags, Tags
from stream_nb.formats.files import FileBatch, RecordFile
from stream_nb.maths.bayes.counts import Floats
from stream_nb.python.prediction_columns import FIELDS, columns_of, label_lists, share_name
from stream_nb.python.routed_columns import RoutedColumns
from stream_nb.scoring.tagged import Tagged

_Cell = TypeVar("_Cell")

_PLAIN_WORDS = re.compile(r"(?:\0(?:\w[\w .:/-]*+)?)*+")  # cells, each after a NUL
_NEEDS_QUOTES = re.compile('[",\r\n]')
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?", re.ASCII)
# Where the list separator is a semicolon, a spreadsheet starts a cell there, quoted or not.
_FORMULA_WITHIN = re.compile(r'([;\t\r\n][ "]*)(?=[=@]|[+-] ?\w*[(|])')


class Texts(NamedTuple):
    """Stands in for a file's batch, for texts from the command line."""

    items: Sequence[Item]
    original: Callable[[int], object]


@dataclass
class Formatter(ABC):
    _labels: Sequence[Label]
    _files: Sequence[RecordFile]
    _top: int | None
    _explain: bool
    _keep_input: bool
    _multi_label: bool = False
    _routed: RoutedColumns | None = None

    def __post_init__(self) -> None:
        columns = [file.layout.columns for file in self._files] or [["text"]]
        self._columns = list(dict.fromkeys(name for names in columns for name in names if name))
        self._has_json = not all(columns)

    @abstractmethod
    def lines(self, tagged: Tags, batch: FileBatch | Texts) -> bytes:
        """The output for a batch, after the header if none has been written."""

    def end(self) -> bytes:
        """What completes the output, even if it has no records."""
        return b""

    def _header(self) -> list[str]:
        header = [*FIELDS, *["labels"] * self._multi_label, *map(share_name, self._labels)]
        header += ["explanation"] if self._explain else []
        header = list(self._routed.names) if self._routed else header
        if self._keep_input:
            header += [f"input.{name}" for name in self._columns] + ["input"] * self._has_json
        return header

    def _input(self, original: object, spell: Callable[[object], _Cell]) -> list[_Cell]:
        """A cell for each column of the inputs, and one for the whole record if some input is JSON."""
        if not isinstance(original, dict):
            # A row that could not be split goes into the last cell as it stood.
            whole = original if isinstance(original, str) else _json(original)
            return [spell(None)] * (len(self._columns) + self._has_json - 1) + [spell(whole)]
        cells = [spell(original.get(name)) for name in self._columns]
        return [*cells, spell(original)] if self._has_json else cells


class JsonFormatter(Formatter):
    def lines(self, tagged: Tags, batch: FileBatch | Texts) -> bytes:
        return tagged.json_lines(map(batch.original, range(len(tagged))) if self._keep_input else None)


class CsvFormatter(Formatter):
    _begun = False

    def end(self) -> bytes:
        """The header, unless it has been written."""
        begun, self._begun = self._begun, True
        return b"" if begun else (",".join(csv_cells(self._header())) + "\r\n").encode()

    def lines(self, tagged: Tags, batch: FileBatch | Texts) -> bytes:
        columns = self._columns_of(tagged) if isinstance(tagged, Tagged) else list(self._routed_of(tagged))
        if self._keep_input:
            rows = (self._input(batch.original(at), cell_text) for at in range(len(tagged)))
            columns += map(csv_cells, zip(*rows, strict=True))
        return self.end() + "\r\n".join([*map(",".join, zip(*columns, strict=True)), ""]).encode()

    def _columns_of(self, tagged: Tagged) -> list[list[str]]:
        answers, probabilities = columns_of(tagged, self._labels)
        columns = [
            csv_numbers(cells[:, None]) if isinstance(cells, np.ndarray) else csv_cells(_texts(cells))
            for cells in answers.values()
        ]
        if self._multi_label:
            columns.append(csv_cells(list(map(_json, label_lists(tagged)))))
        if self._labels:
            columns.append(csv_numbers(probabilities))
        if self._explain:
            columns.append(csv_cells([_reasons(one.explanation) for one in tagged.predictions]))
        return columns

    def _routed_of(self, tagged: RoutedTags) -> Iterator[list[str]]:
        assert self._routed
        for name, cells in self._routed.of(tagged.predictions):
            yield csv_cells([_reasons(one) if name == "explanation" else cell_text(one) for one in cells])


class TableFormatter(Formatter):
    _table: Columns | None = None
    _shown: list[str]

    def lines(self, tagged: Tags, batch: FileBatch | Texts) -> bytes:
        cells = [
            self._cells(answer, batch, at)
            for at, one in enumerate(tagged.predictions)
            for answer in (one.targets.values() if isinstance(one, Combined) else [one])
        ]
        rows = []
        if self._table is None:
            wanted = {
                "id": any(row["id"] for row in cells),
                "model": bool(self._routed),
                "next": (self._top or 0) > 1,
                "because": self._explain,
            }
            self._shown = [name for name in cells[0] if wanted.get(name, True)]
            self._table = Columns(right={self._shown.index("confidence")})
            rows.append([name.upper() for name in self._shown])
        rows += [[row[name] for name in self._shown] for row in cells]
        return "".join(line + "\n" for line in self._table.lines(rows)).encode()

    def _cells(self, prediction: Prediction, batch: FileBatch | Texts, at: int) -> dict[str, str]:
        item = batch.items[at]
        shares = prediction.probabilities
        chosen = members(prediction.label) if prediction.labels is None else prediction.labels
        others = [pair for pair in list(shares.items())[: self._top or 1] if pair[0] not in chosen]
        text = excerpt(item.text or "") if isinstance(item, Record) else ""
        last = {"input": _json(batch.original(at))} if self._keep_input else {}
        return {
            "id": "" if prediction.id is None else str(prediction.id),
            "model": prediction.model,
            "label": ", ".join(map(label_text, chosen)) or "-",
            "confidence": ", ".join(_percent(shares[label]) for label in chosen if label in shares) or "-",
            "status": prediction.status,
            "next": ", ".join(f"{label_text(label)} {_percent(share)}" for label, share in others),
            "because": _reasons(prediction.explanation, 4),
            **(last or {"text": prediction.error or text}),
        }


def inert(cell: str) -> str:
    """A cell that a spreadsheet shows as text, and never runs.

    >>> inert("=1+1"), inert("-1"), inert("a;=1+1")
    ("'=1+1", '-1', "a;'=1+1")
    """
    if _NUMBER.fullmatch(cell):
        return cell
    return ("'" if _FORMULA.match(cell) else "") + _FORMULA_WITHIN.sub(r"\1'", cell)


def csv_cells(cells: Sequence[str]) -> list[str]:
    """Each cell made inert, and quoted as the csv module would. A column of plain words is left as it is."""
    if _PLAIN_WORDS.fullmatch("\0".join(["", *cells])):
        return list(cells)
    written = {cell: inert(cell) for cell in set(cells)}
    for cell, text in written.items():
        if _NEEDS_QUOTES.search(text):
            written[cell] = '"' + text.replace('"', '""') + '"'
    return list(map(written.__getitem__, cells))


def csv_numbers(rows: Floats) -> list[str]:
    """Each row's cells, already joined. A JSON encoder writes floats several times faster than `repr`.

    >>> csv_numbers(np.array([[0.5, np.nan], [1, 0.25]]))
    ['0.5,', '1.0,0.25']
    """
    return msgspec.json.encode(rows.tolist()).decode()[2:-2].replace("null", "").split("],[")


def _texts(cells: Sequence[Label | None]) -> list[str]:
    return [cell if type(cell) is str else "" if cell is None else label_text(cell) for cell in cells]


def cell_text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else _json(value)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _percent(share: float) -> str:
    return ">99.9%" if share > 0.999 else "<0.1%" if share < 0.001 else f"{share:.1%}"


def _reasons(explanation: dict[str, Any] | None, most: int | None = None) -> str:
    def strongest(explanation: dict[str, Any]) -> str:
        return ", ".join(f"{one['feature']} {one['weight']:+.2f}" for one in explanation["features"][:most])

    if not explanation or "labels" not in explanation:
        return strongest(explanation) if explanation else ""
    return "; ".join(f"{label}: {strongest(own)}" for label, own in explanation["labels"].items())


def formatter_for(name: str) -> type[Formatter]:
    if name == "parquet":
        from stream_nb.cli.parquet_output import ParquetFormatter  # slow to import

        return ParquetFormatter
    return JsonFormatter if name == "json" else CsvFormatter if name == "csv" else TableFormatter
