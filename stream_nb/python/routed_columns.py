"""Routed predictions as columns. Each model has classes of its own, so none of these is a probability."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from stream_nb.core.records import Combined, Prediction, label_text
from stream_nb.engine.route import Route, Target

_OF_AN_ANSWER = "label", "confidence", "labels", "status", "error", "reason", "explanation"


class RoutedColumns:
    """An answer's columns start with its target, as in `team.label`. Ids and labels are text."""

    def __init__(self, route: Route, explain: bool = False) -> None:
        self._sources: dict[str, tuple[str, str]] = {"id": ("", "id"), "model": ("", "model")}
        self._sources |= {"status": ("", "status")} if route.targets else {}
        # Without targets, any tenant's model may have been made with --multi-label.
        for target, is_multi in route.targets or [Target("", True)]:
            wanted = {"labels": is_multi, "explanation": explain}
            names = [name for name in _OF_AN_ANSWER if wanted.get(name, True)]
            self._sources |= {f"{target}.{name}" if target else name: (target, name) for name in names}
        self.names = list(self._sources)

    def of(self, predictions: Sequence[Prediction | Combined]) -> Iterator[tuple[str, list[Any]]]:
        """Each column, with the field of a prediction that it holds."""
        for target, name in self._sources.values():
            answers = (
                one.targets[target] if target and isinstance(one, Combined) else one for one in predictions
            )
            cells = [getattr(one, name) for one in answers]
            if name == "labels":
                cells = [list(map(label_text, labels or ())) for labels in cells]
            elif name in ("id", "label"):
                cells = [None if cell is None else label_text(cell) for cell in cells]
            yield name, cells

    def table(self, predictions: Sequence[Prediction | Combined]) -> Any:
        """An Arrow table, in which an explanation is JSON."""
        import pyarrow as pa  # slow to import

        types, arrays = {"confidence": pa.float64(), "labels": pa.list_(pa.string())}, []
        for name, cells in self.of(predictions):
            if name == "explanation":
                cells = [one and msgspec.json.encode(one).decode() for one in cells]
            arrays.append(pa.array(cells, types.get(name, pa.string())))
        return pa.table(arrays, self.names)
