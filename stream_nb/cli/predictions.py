"""Predictions as JSON Lines, CSV or a table, one batch at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from stream_nb.cli.console import printable
from stream_nb.cli.output import Columns, csv_text, shortened
from stream_nb.records import Item, Label, Prediction, Record, label_key, label_text

Original = Callable[[int], object]

_CSV_FIELDS = ("id", "label", "confidence", "status", "oov_rate", "label_source", "model", "version", "error")


class Formatter(ABC):
    """`columns` has each input's column names, and none for a JSON file."""

    def __init__(
        self,
        labels: Sequence[Label],
        columns: list[list[str]],
        top: int | None,
        explain: bool,
        keep_input: bool,
    ) -> None:
        self._labels, self._top, self._explain, self._keep_input = labels, top, explain, keep_input
        self._columns = list(dict.fromkeys(name for names in columns for name in names if name))
        self._has_json = not all(columns)

    @abstractmethod
    def lines(self, predictions: list[Prediction], items: Sequence[Item], original: Original) -> bytes:
        """The output for a batch, after the header if none has been written."""


class JsonFormatter(Formatter):
    def lines(self, predictions: list[Prediction], items: Sequence[Item], original: Original) -> bytes:
        objects = [prediction.to_dict(self._top) for prediction in predictions]
        if self._keep_input:
            for index, obj in enumerate(objects):
                obj["input"] = original(index)
        return msgspec.json.Encoder().encode_lines(objects)


class CsvFormatter(Formatter):
    _begun = False

    def lines(self, predictions: list[Prediction], items: Sequence[Item], original: Original) -> bytes:
        rows: list[list[Any]] = [] if self._begun else [self._header()]
        self._begun = True
        keys = list(map(label_key, self._labels))
        for index, prediction in enumerate(predictions):
            row = [getattr(prediction, name) for name in _CSV_FIELDS]
            row[1] = None if prediction.label is None else label_text(prediction.label)
            shares = {label_key(label): p for label, p in list(prediction.probabilities.items())[: self._top]}
            row += map(shares.get, keys)
            row += [_reasons(prediction)] if self._explain else []
            rows.append(row + self._input(original(index)) if self._keep_input else row)
        return csv_text(rows).encode()

    def _header(self) -> list[str]:
        header = [*_CSV_FIELDS, *(f"probabilities.{label_text(label)}" for label in self._labels)]
        header += ["explanation"] if self._explain else []
        if self._keep_input:
            header += [f"input.{name}" for name in self._columns] + ["input"] * self._has_json
        return header

    def _input(self, original: object) -> list[Any]:
        whole = original if isinstance(original, str) else msgspec.json.encode(original).decode()
        if isinstance(original, dict):
            return [original.get(name) for name in self._columns] + [whole] * self._has_json
        # A row that could not be split goes into the last cell as it stood.
        return [None] * (len(self._columns) + self._has_json - 1) + [whole]


class TableFormatter(Formatter):
    _table: Columns | None = None
    _shown: list[str]

    def lines(self, predictions: list[Prediction], items: Sequence[Item], original: Original) -> bytes:
        if not predictions:
            return b""
        cells = [
            self._cells(p, items[i], original(i) if self._keep_input else None)
            for i, p in enumerate(predictions)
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
        rows += [[printable(row[name]) for name in self._shown] for row in cells]
        return "".join(line + "\n" for line in self._table.lines(rows)).encode()

    def _cells(self, prediction: Prediction, item: Item, original: object) -> dict[str, str]:
        others = list(prediction.probabilities.items())[1 : self._top or 1]
        text = " ".join((item.text or "")[:400].split()) if isinstance(item, Record) else ""
        last = {"input": msgspec.json.encode(original).decode()} if self._keep_input else {}
        return {
            "id": "" if prediction.id is None else str(prediction.id),
            "label": "-" if prediction.label is None else label_text(prediction.label),
            "confidence": "-" if prediction.confidence is None else _percent(prediction.confidence),
            "status": prediction.status,
            "next": ", ".join(f"{label_text(label)} {_percent(share)}" for label, share in others),
            "because": _reasons(prediction, 4),
            **(last or {"text": prediction.error or shortened(text, 60)}),
        }


def _percent(share: float) -> str:
    return ">99.9%" if share > 0.999 else "<0.1%" if share < 0.001 else f"{share:.1%}"


def _reasons(prediction: Prediction, most: int | None = None) -> str:
    features = prediction.explanation["features"][:most] if prediction.explanation else []
    return ", ".join(f"{feature['feature']} {feature['weight']:+.2f}" for feature in features)


FORMATTERS: dict[str, type[Formatter]] = {"json": JsonFormatter, "csv": CsvFormatter, "table": TableFormatter}
