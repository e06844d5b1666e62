"""A model's description, as the lines that `info` and `tune` print."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from stream_nb.cli.console import Columns, count, printable
from stream_nb.cli.options import FEATURES, FEEDBACK, SCORING, STORED
from stream_nb.core.errors import (
    flag,
)
from stream_nb.core.records import label_text

_MARGIN = 12


def info_lines(model: Mapping[str, Any], store: str) -> Iterator[str]:
    classes, settings, ledger = model["classes"], model["settings"], model["ledger"]
    yield from _entry("Model", f"{model['model']}, version {model['version']:,}, in {store}")
    weight = f" that weigh {model['documents']:,}" if model["documents"] != model["records"] else ""
    size = f"{count(model['records'], 'record')}{weight} in {count(len(classes), 'class', 'classes')}"
    yield from _entry("Learned", f"{size}, with a vocabulary of {model['vocabulary']:,}")
    yield from _entry("Features", _settings(settings, FEATURES))
    if pinned := model["embeddings"]:
        revision = f" at {pinned['revision'][:12]}" if pinned["revision"] else ""
        size = f"{pinned['dimensions']:,} dimensions from the first {pinned['max_tokens']} tokens"
        yield from _entry("Embeddings", f"{pinned['name']}{revision}, {size}, {pinned['digest']}")
    for kind, names in (*model["fields"].items(), ("meta", model["meta_fields"])):
        yield from _entry(kind.capitalize(), ", ".join(names))
    unused = () if settings["await_labels"] else ("await_max_bytes",)
    yield from _entry("Feedback", _settings(settings, [n for n in FEEDBACK if n not in unused]))
    held = f"{ledger['human']:,} human and {ledger['auto']:,} automatic labels"
    age = ledger["oldest_age_seconds"]
    yield from _entry("Ledger", held + ("" if age is None else f", the oldest from {_duration(age)} ago"))
    used, limit = model["store"]["used_bytes"], model["store"]["limit_bytes"]
    yield from _entry("Store", f"{_size(used)} in use" + (f", of {_size(limit)}" if limit else ""))
    yield from _entry(
        "Merged", ", ".join(f"{old} -> {label_text(new)}" for old, new in model["aliases"].items())
    )
    yield from tuning_lines(model)
    yield from _generation_lines(model)
    if classes:
        yield ""
        yield from _class_table(classes, model["documents"], "WEIGHT" if weight else "RECORDS")


def tuning_lines(model: Mapping[str, Any]) -> Iterator[str]:
    scoring, tuning = model["scoring"], model["tuning"]
    names = ["likelihood", "weighting", "alpha"]
    # These are told in words of their own.
    told = {*names, "calibrate", "layer", "target_precision", "unfamiliar", "max_false_positives"}
    others = {n: option for n, option in SCORING.items() if n not in told}
    chosen = {
        n: model["settings"][n] for n, option in others.items() if model["settings"][n] != option.default
    }
    calibrated = scoring["calibrate"] and tuning["accuracy"] is not None
    in_force = _settings(scoring | chosen, [*names, *chosen])
    yield from _entry("Scoring", in_force + (", calibrated" if calibrated else ""))
    frozen = " Frozen until the next `stream-nb tune`." if tuning["frozen"] else ""
    yield from _entry("Tuning", tuning["reason"] + frozen)
    yield from _entry("Layer", tuning["layer"]["reason"])
    if validation := tuning["validation"]:
        records = count(validation["records"], "record")
        yield from _entry(
            "Validation", f"On {records}. It holds until the model has changed by its own size."
        )
    for title, part in ("Decisions", model["decisions"]), ("Unfamiliar", model["unfamiliar"]):
        yield from _entry(title, part["reason"] if part else "")
    yield from _entry("Limits", " ".join(one["reason"] for one in (model["false_positives"] or {}).values()))


def feature_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    """The feature settings of `after` that differ."""
    changed = [name for name in FEATURES if before[name] != after[name]]
    return _settings(after, changed) or "the same features"


def _generation_lines(model: Mapping[str, Any]) -> Iterator[str]:
    for role in ("candidate", "previous", "unfinished"):
        if other := model[role]:
            features = feature_changes(model["settings"], other["features"])
            size = f"{count(other['documents'], 'document')} and a vocabulary of {other['vocabulary']:,}"
            state = " A rebuild is under way, or was interrupted." if role == "unfinished" else ""
            memory = f"It takes about {_size(other['bytes'])} until it is dropped."
            yield from _entry(
                role.capitalize(), f"{model['model']}@{role}, with {features}: {size}.{state} {memory}"
            )


def _size(size: int) -> str:
    """
    >>> _size(300), _size(52_000), _size(3_460_000), _size(2**31)
    ('1 kB', '52 kB', '3.5 MB', '2.1 GB')
    """
    if size >= 1e9:
        return f"{size / 1e9:,.1f} GB"
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{max(size / 1e3, 1):.0f} kB"


def _class_table(classes: Mapping[str, Any], documents: int, unit: str) -> list[str]:
    has_words = any("top_words" in one for one in classes.values())
    rows = [["CLASS", unit, "SHARE", "TOKENS", "MOST TELLING" if has_words else ""]]
    for label, one in classes.items():
        figures = f"{one['documents']:,}", f"{one['documents'] / max(documents, 1):.1%}", f"{one['tokens']:,}"
        rows.append([label, *figures, ", ".join(one.get("top_words", ()))])
    return Columns(right=(1, 2, 3)).lines(rows)


def _entry(title: str, text: str) -> list[str]:
    lines = textwrap.wrap(printable(text), 110 - _MARGIN, break_long_words=False, break_on_hyphens=False)
    return [("" if index else title).ljust(_MARGIN) + line for index, line in enumerate(lines)]


def _settings(values: Mapping[str, Any], names: Iterable[str]) -> str:
    return ", ".join(f"{flag(name)[2:]} {STORED[name].shown(values[name])}" for name in names)


def _duration(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return count(int(seconds // length), unit)
    return count(int(seconds), "second")
