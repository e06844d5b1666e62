"""Predictions as JSON Lines, CSV or a table, one batch at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
import numpy as np

from stream_nb.cli.output import Columns, csv_cells, csv_numbers, shortened
from stream_nb.core.records import Item, Label, Prediction, Record, label_key, label_text
from stream_nb.formats.files import FileBatch, RecordFile
from stream_nb.maths.bayes.counts import Floats
from stream_nb.scoring.tagged import Answers, Tagged

Original = Callable[[int], object]
_Cell = TypeVar("_Cell")

_FIELDS = ("id", "label", "confidence", "status", "oov_rate", "label_source", "model", "version", "error")


@dataclass
class Formatter(ABC):
    """Without `files`, the records are texts from the command line."""

    _labels: Sequence[Label]
    _files: Sequence[RecordFile]
    _top: int | None
    _explain: bool
    _keep_input: bool

    def __post_init__(self) -> None:
        columns = [file.layout.columns for file in self._files] or [["text"]]
        self._columns = list(dict.fromkeys(name for names in columns for name in names if name))
        self._has_json = not all(columns)

    @abstractmethod
    def lines(
        self, tagged: Tagged, items: Sequence[Item], original: Original, batch: FileBatch | None = None
    ) -> bytes:
        """The output for a batch, after the header if none has been written."""

    def end(self) -> bytes:
        """What completes the output, even if it has no records."""
        return b""

    def _header(self) -> list[str]:
        header = [*_FIELDS, *(f"probabilities.{label_text(label)}" for label in self._labels)]
        header += ["explanation"] if self._explain else []
        if self._keep_input:
            header += [f"input.{name}" for name in self._columns] + ["input"] * self._has_json
        return header

    def _answers(self, tagged: Tagged) -> tuple[dict[str, Any], Floats]:
        """A column for each of `_FIELDS`, and the probabilities of the header's classes."""
        size, numbers = len(tagged), np.concatenate(list(map(self._numbers_of, tagged.parts)))
        errors = {index: error.summary(tagged.wording) for index, error in tagged.rejects}
        numbers[list(errors)] = np.nan
        versions = [part.version for part in tagged.parts for _ in part.statuses]
        columns = tagged.ids, tagged.labels, numbers[:, 0], tagged.statuses, numbers[:, 1], ["auto"] * size
        others = [tagged.model] * size, versions, list(map(errors.get, range(size)))
        return dict(zip(_FIELDS, (*columns, *others), strict=True)), numbers[:, 2:]

    def _numbers_of(self, part: Answers) -> Floats:
        """A row per record: confidence, share of unknown words, and the header's classes. NaN for none."""
        classes, order, shares = part.ranking
        places = {label_key(label): place for place, label in enumerate(self._labels, 2)}
        # A class that the model has gained since the header was written goes to a spare last column.
        numbers = np.full((len(order), len(self._labels) + 3), np.nan)
        numbers[:, 1] = np.array(list(part.oov_rates()), float)
        if classes:
            numbers[:, 0] = shares[:, 0]
            columns = np.array([places.get(label_key(label), len(self._labels) + 2) for label in classes])
            np.put_along_axis(numbers, columns[order], shares, axis=1)
        return numbers[:, :-1]

    def _input(self, original: object, spell: Callable[[object], _Cell]) -> list[_Cell]:
        """A cell for each column of the inputs, and one for the whole record if some input is JSON."""
        if not isinstance(original, dict):
            # A row that could not be split goes into the last cell as it stood.
            whole = original if isinstance(original, str) else _json(original)
            return [spell(None)] * (len(self._columns) + self._has_json - 1) + [spell(whole)]
        cells = [spell(original.get(name)) for name in self._columns]
        return [*cells, spell(original)] if self._has_json else cells


class JsonFormatter(Formatter):
    def lines(
        self, tagged: Tagged, items: Sequence[Item], original: Original, batch: FileBatch | None = None
    ) -> bytes:
        return tagged.json_lines(map(original, range(len(items))) if self._keep_input else None)


class CsvFormatter(Formatter):
    _begun = False

    def end(self) -> bytes:
        return self._header_once()

    def _header_once(self) -> bytes:
        begun, self._begun = self._begun, True
        return b"" if begun else (",".join(csv_cells(self._header())) + "\r\n").encode()

    def lines(
        self, tagged: Tagged, items: Sequence[Item], original: Original, batch: FileBatch | None = None
    ) -> bytes:
        size, (answers, probabilities) = len(tagged), self._answers(tagged)
        columns = [
            csv_numbers(cells[:, None]) if isinstance(cells, np.ndarray) else csv_cells(_texts(cells))
            for cells in answers.values()
        ]
        if self._labels:
            columns.append(csv_numbers(probabilities))
        if self._explain:
            columns.append(csv_cells(list(map(_reasons, tagged.predictions))))
        if self._keep_input:
            columns += map(
                csv_cells, zip(*(self._input(original(i), cell_text) for i in range(size)), strict=True)
            )
        return self._header_once() + "\r\n".join([*map(",".join, zip(*columns, strict=True)), ""]).encode()


class TableFormatter(Formatter):
    _table: Columns | None = None
    _shown: list[str]

    def lines(
        self, tagged: Tagged, items: Sequence[Item], original: Original, batch: FileBatch | None = None
    ) -> bytes:
        cells = [
            self._cells(p, items[i], original(i) if self._keep_input else None)
            for i, p in enumerate(tagged.predictions)
        ]
        rows = []
        if self._table is None:
            wanted = {
                "id": any(row["id"] for row in cells),
                "next": (self._top or 0) > 1,
                "because": self._explain,
            }
            self._shown = [name for name in cells[0] if wanted.get(name, True)]
            self._table = Columns(right={self._shown.index("confidence")})
            rows.append([name.upper() for name in self._shown])
        rows += [[row[name] for name in self._shown] for row in cells]
        return "".join(line + "\n" for line in self._table.lines(rows)).encode()

    def _cells(self, prediction: Prediction, item: Item, original: object) -> dict[str, str]:
        others = list(prediction.probabilities.items())[1 : self._top or 1]
        text = " ".join((item.text or "")[:400].split()) if isinstance(item, Record) else ""
        last = {"input": _json(original)} if self._keep_input else {}
        return {
            "id": "" if prediction.id is None else str(prediction.id),
            "label": "-" if prediction.label is None else label_text(prediction.label),
            "confidence": "-" if prediction.confidence is None else _percent(prediction.confidence),
            "status": prediction.status,
            "next": ", ".join(f"{label_text(label)} {_percent(share)}" for label, share in others),
            "because": _reasons(prediction, 4),
            **(last or {"text": prediction.error or shortened(text, 60)}),
        }


def _texts(cells: Sequence[Label | None]) -> list[str]:
    return [cell if type(cell) is str else "" if cell is None else label_text(cell) for cell in cells]


def cell_text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else _json(value)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _percent(share: float) -> str:
    return ">99.9%" if share > 0.999 else "<0.1%" if share < 0.001 else f"{share:.1%}"


def _reasons(prediction: Prediction, most: int | None = None) -> str:
    features = prediction.explanation["features"][:most] if prediction.explanation else []
    return ", ".join(f"{feature['feature']} {feature['weight']:+.2f}" for feature in features)


FORMATTERS: dict[str, type[Formatter]] = {"json": JsonFormatter, "csv": CsvFormatter, "table": TableFormatter}
