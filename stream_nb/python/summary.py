"""A model in one line, or as a table for a notebook. Neither raises, and neither waits long for the store."""

import threading
from html import escape
from typing import NamedTuple

from stream_nb.core.errors import StreamNBError, UnknownModel, shown
from stream_nb.core.records import Label, label_text
from stream_nb.core.settings import FEATURE_OPTIONS, Settings
from stream_nb.model.meta import stored_layer, variant_of
from stream_nb.model.state import Model, read_model
from stream_nb.store.protocol import Store

_PATIENCE = 2.0  # seconds
_IN_A_LINE, _IN_A_TABLE = 5, 15  # classes
# Colours are inherited or translucent, so that they suit a light and a dark theme.
_CELL = "padding:2px 12px 2px 0;border:none;background:none;vertical-align:top"
_BAR = "height:.7em;margin-top:.4em;min-width:1px;border-radius:2px;background:rgba(66,133,244,.75)"


class Summary(NamedTuple):
    """`found` is the model, or else says why there is none to show. `place` has no password."""

    name: str
    place: str
    found: Model | str

    @staticmethod
    def of(store: Store, is_in_memory: bool) -> "Summary":
        found: list[Model | str] = []
        # In a thread, since the server may hang, and a debugger may ask in the middle of a transaction.
        reader = threading.Thread(target=lambda: found.append(_read(store)), name="summary", daemon=True)
        try:
            reader.start()
            reader.join(_PATIENCE)
        except RuntimeError:  # the interpreter is shutting down
            found.append("not read")
        place = "memory" if is_in_memory else store.url
        return Summary(store.model, place, found[0] if found else "the store does not answer")

    def line(self, kind: str) -> str:
        if isinstance(model := self.found, str):
            return f"<{kind} {self.name!r} in {self.place}: {model}>"
        labels = [shown(label) for label, _ in _largest(model, _IN_A_LINE)]
        listed = f" ({', '.join(labels + ['...'] * (len(model.labels) > _IN_A_LINE))})" if labels else ""
        return f"<{kind} {self.name!r} in {self.place}: {_size(model)}{listed}>"

    def html(self, kind: str) -> str:
        facts, classes = {"Model": self.found} if isinstance(self.found, str) else _facts(self.found), ""
        if isinstance(self.found, Model) and self.found.labels:
            classes = _class_table(self.found)
        rows = [_cell(title, "opacity:.7") + _cell(text) for title, text in facts.items()]
        # These classes keep a notebook from typesetting a label such as "$5 to $10" as a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="font:14px/1.45 system-ui,sans-serif">'
            f'<div style="overflow-wrap:anywhere"><b>{escape(kind)} {escape(self.name)}</b> '
            f"in {escape(self.place)}</div>{_table(rows)}{classes}</div>"
        )


def _read(store: Store) -> Model | str:
    try:
        return read_model(store)
    except UnknownModel:
        return "no such model"
    except Exception as error:  # only this project's messages are known to leave passwords out
        return str(error) if isinstance(error, StreamNBError) else f"cannot be read ({type(error).__name__})"


def _size(model: Model) -> str:
    records, classes = model.records, len(model.labels)
    return f"{records:,} record{'s' * (records != 1)} in {classes:,} class{'es' * (classes != 1)}"


def _largest(model: Model, most: int) -> list[tuple[Label, int]]:
    return sorted(zip(model.labels, model.documents.tolist(), strict=True), key=lambda pair: -pair[1])[:most]


def _facts(model: Model) -> dict[str, str]:
    settings, tuning, usual = model.settings, model.meta.tuning, Settings()
    changed = [name for name in FEATURE_OPTIONS if getattr(settings, name) != getattr(usual, name)]
    variant, layer = variant_of(settings, tuning), ", with the linear layer"
    return {
        "Learned": f"{_size(model)}, with a vocabulary of {model.vocabulary:,}",
        "Features": ", ".join(f"{name}={getattr(settings, name)!r}" for name in changed) or "the defaults",
        "Scoring": f"{variant.likelihood}, {variant.weighting} weighting, alpha {variant.alpha:g}"
        + layer * bool(stored_layer(settings, tuning)),
        "Version": f"{model.version:,}",
    }


def _class_table(model: Model) -> str:
    largest, total = _largest(model, _IN_A_TABLE), model.weight
    unit, figure = "Records" if total == model.records else "Weight", "text-align:right;white-space:nowrap"
    rows = [_cell("Class", tag="th") + _cell(unit, figure, "th") + _cell("Share", figure, "th")]
    for label, size in largest:
        bar = f'<div style="{_BAR};width:{100 * size / largest[0][1]:.0f}px"></div>'
        name = _cell(label_text(label), "max-width:32em")
        figures = _cell(f"{size:,}", figure) + _cell(f"{size / total:.1%}", figure)
        rows.append(f'{name}{figures}<td style="{_CELL}">{bar}</td>')
    more = len(model.labels) - len(largest)
    return _table(rows) + f"<div>And {more:,} more, which <code>info()</code> lists.</div>" * bool(more)


def _cell(text: str, style: str = "", tag: str = "td") -> str:
    wrap = "overflow-wrap:anywhere" if len(text) > 20 else ""
    return f'<{tag} style="{_CELL};text-align:left;{wrap};{style}"><bdi>{escape(text)}</bdi></{tag}>'


def _table(rows: list[str]) -> str:
    body = "".join(f'<tr style="background:none">{row}</tr>' for row in rows)
    return f'<table style="border-collapse:collapse;margin:6px 0;font:inherit;color:inherit">{body}</table>'
