"""A model as `info` shows it."""

import heapq
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from stream_nb.core.errors import DamagedModel, UnknownModel
from stream_nb.core.records import label_text
from stream_nb.core.settings import FEATURE_OPTIONS
from stream_nb.lifecycle.tenants import models_in
from stream_nb.maths.bayes.false_positives import records_needed
from stream_nb.maths.bayes.ranking import tellingness
from stream_nb.maths.bayes.thresholds import NEVER
from stream_nb.model import counters, ledger
from stream_nb.model.layer_notes import named_layer
from stream_nb.model.meta import (
    Bar,
    Thresholds,
    blends,
    calibrates,
    label_tuning_of,
    stored_decisions,
    stored_layer,
    tunes,
    validation_of,
    variant_of,
    worth_of,
)
from stream_nb.model.state import Model, read_model
from stream_nb.model.vocabulary import scan_words
from stream_nb.scoring.decide import limited_classes
from stream_nb.store.protocol import QUEUES, ROLES, Store, Table
from stream_nb.text.keys import field_name, readable
from stream_nb.tuning.deciding import LEAST
from stream_nb.tuning.tuner import least_to_tune

_SOURCES = {
    "held_out": "held-out records",
    "validation": "validation records",
    "sample": "labels on the random sample of served messages",
}
_SAMPLE = 500  # entries of a table, from which the mean size of all is estimated
_OVERHEAD = 65  # bytes that Redis spends on an entry, besides its key and value; SQLite spends fewer

_LISTED = "model", "documents", "classes", "vocabulary", "version"


def describe(store: Store, top: int = 0) -> dict[str, Any]:
    model = read_model(store)
    totals, settings = model.totals, model.settings
    classes: dict[str, dict[str, Any]] = {
        label_text(label): {"documents": int(documents), "tokens": int(tokens)}
        for label, documents, tokens in zip(
            model.labels, model.documents, model.class_totals.occurrences, strict=True
        )
    }
    if top > 0:
        for described, words in zip(classes.values(), top_words(store, model, top), strict=True):
            described["top_words"] = words
    held = {
        queue: model.count(counters.slots_of(queue)) - model.count(counters.expired_of(queue))
        for queue in QUEUES
    }
    variant = msgspec.to_builtins(variant_of(settings, model.meta.tuning))
    return {
        "model": model.name,
        "format": model.meta.format,
        "version": model.version,
        "documents": model.weight,
        "records": model.records,
        "vocabulary": model.vocabulary,
        "classes": classes,
        "settings": msgspec.json.decode(msgspec.json.encode(settings)),
        "scoring": variant | {"calibrate": calibrates(settings), "min_confidence": settings.min_confidence},
        "tuning": describe_tuning(model),
        "decisions": describe_decisions(model),
        "unfamiliar": describe_unfamiliar(model),
        "false_positives": describe_false_positives(model),
        "ledger": {**held, "evicted": model.count(counters.EVICTED), "oldest_age_seconds": ledger_age(store)},
        "erased": model.count(counters.ERASED),
        "store": dict(zip(("used_bytes", "limit_bytes"), store.room(), strict=True)),
        "meta_fields": sorted(model.meta.fields.meta),
        "fields": {
            "numeric": sorted(totals.numeric),
            "categorical": sorted(map(field_name, totals.categorical)),
        },
        "embeddings": msgspec.json.decode(msgspec.json.encode(model.meta.embeddings)),
        "aliases": dict(model.meta.aliases),
        **describe_generations(store),
    }


def list_models(store: Store, pattern: str = "*") -> list[dict[str, Any]]:
    """One that is damaged has None for its figures, and does not hide the others."""
    found = []
    for name in models_in(store, pattern):
        try:
            one = read_model(store.sibling(name))
            figures: tuple[Any, ...] = one.weight, len(one.labels), one.vocabulary, one.version
        except UnknownModel:  # dropped meanwhile
            continue
        except DamagedModel:
            figures = (None,) * 4
        found.append(dict(zip(_LISTED, (name, *figures), strict=True)))
    return found


def describe_tuning(model: Model) -> dict[str, Any]:
    tuning, variant = model.meta.tuning, variant_of(model.settings, model.meta.tuning)
    chosen = {
        name: getattr(variant, name)
        for name in ("likelihood", "weighting", "alpha", "temperature", "exponent")
    }
    chosen["layer"] = describe_layer(model)
    chosen["parts"] = msgspec.to_builtins(worth_of(model.settings, tuning))
    if model.settings.multi_label:
        chosen["threshold"] = label_tuning_of(model.settings, tuning).threshold
    validation = validation_of(model.settings, model.meta)
    chosen["validation"] = validation and {"records": validation.records, "sharpness": validation.sharpness}
    if tuning is not None and tunes(model.settings):
        return chosen | {
            name: getattr(tuning, name) for name in ("reason", "sample", "accuracy", "log_loss", "frozen")
        }
    least = least_to_tune(model, model.settings)
    reason = f"Not tuned yet: that takes two classes and {least} human-labelled records."
    if not tunes(model.settings):
        reason = (
            "Not tuned, because --likelihood names a variant. Configure --likelihood auto to let it tune."
        )
    return chosen | {"reason": reason, "sample": 0, "accuracy": None, "log_loss": None, "frozen": False}


def describe_layer(model: Model) -> dict[str, Any]:
    settings, tuning = model.settings, model.meta.tuning
    report, stored = tuning.layer if tuning else None, stored_layer(settings, tuning)
    if not blends(settings):
        return {"in_use": False, "reason": "Off. It takes --likelihood auto, --layer auto and calibration."}
    if report is None:
        return {"in_use": False, "reason": "Not fitted yet. That is done at the next tuning."}
    without, blended = report.without, report.blended
    measure = "micro-F1" if settings.multi_label else "accuracy"
    figures = (
        f"on {report.held_out:,} held-out records, {measure} goes from {without.accuracy:.3f} to "
        f"{blended.accuracy:.3f} with it, and log loss from {without.log_loss:.3f} to {blended.log_loss:.3f}."
    )
    verdict = f"Fitted to {report.records:,} records" if stored else "Left out, as it does not clearly help"
    described = msgspec.to_builtins(report) | {"bytes": stored.bytes if stored else 0}
    del described["stored"]
    return {"in_use": stored is not None, "reason": f"{verdict}: {figures}", **described}


def ledger_age(store: Store) -> float | None:
    """Seconds since the first commit of the ledger's oldest entry, or under forgetting since its date."""
    born = [ledger.decode_page(page).born for queue in QUEUES for page in store.queue(queue, 1).values()]
    return max(store.read({}).now - min(born), 0) / 1e6 if born else None


def top_words(store: Store, model: Model, top: int) -> list[list[str]]:
    best: list[dict[bytes, float]] = [{} for _ in model.labels]
    for words, rows in scan_words(store, model):
        having, everyone = rows.documents[:, : len(model.labels)], model.of_all_records(rows.documents)
        keys, scores = list(words), tellingness(having, model.class_totals.documents, everyone, model.weight)
        for column, kept in enumerate(best):
            cutoff = np.sort(scores[:, column])[-top:][0]
            for at in np.flatnonzero((scores[:, column] >= cutoff) & (scores[:, column] > 0)):
                kept[keys[at]] = float(scores[at, column])
            best[column] = dict(heapq.nsmallest(top, kept.items(), key=lambda pair: (-pair[1], pair[0])))
    return [list(map(readable, kept)) for kept in best]


def describe_decisions(model: Model) -> dict[str, Any] | None:
    if (target := model.settings.target_precision) is None:
        return None
    decisions = stored_decisions(model.settings, model.meta)
    found = (decisions and decisions.thresholds) or Thresholds(source="held_out", records=0, threshold=None)
    by_class = {
        label_text(model.labels[model.columns[class_id]]): own
        # Of two classes that have been merged since, the stricter comes last.
        for class_id, own in sorted(found.by_class.items(), key=lambda pair: pair[1] or NEVER)
        if class_id in model.columns
    }
    return {
        "target_precision": target,
        "met": found.threshold is not None,
        **msgspec.structs.asdict(found),
        "by_class": by_class,
        "reason": _reason(target, found),
    }


def describe_false_positives(model: Model) -> dict[str, Any] | None:
    if not (settings := model.settings).max_false_positives:
        return None
    described = {}
    for column, rate, found in limited_classes(model, settings, stored_decisions(settings, model.meta)):
        name, counted = label_text(model.labels[column]), model.records - int(model.documents[column])
        bar = found or Bar(source="held_out", others=max(counted, 0), threshold=None)
        missing = max(records_needed(rate) - bar.others, 0 if found else LEAST - model.records, 0)
        described[name] = {
            "rate": rate,
            **msgspec.structs.asdict(bar),
            "records_needed": missing,
            "reason": _reason_of_bar(name, rate, bar, missing),
        }
    return described


def _reason_of_bar(name: str, rate: float, bar: Bar, missing: int) -> str:
    aim, basis = f"at most {rate * 100:g}% false positives", f"{bar.others:,} {_SOURCES[bar.source]}"
    if missing:
        return f"No answer {name!r} is ok yet: {aim} takes {missing:,} more records of other classes."
    if bar.threshold is None:
        return f"No answer {name!r} is ok: no confidence gives {aim} on {basis} of other classes."
    said = [
        f"{name!r} is ok from a confidence of {bar.threshold:.6g}, for {aim} on {basis} of other classes."
    ]
    if bar.expected_recall is not None:
        said.append(f"That should find {bar.expected_recall:.0%} of the class.")
    if bar.wrong_labels:
        said.append(
            f"About {bar.wrong_labels * 100:g}% of the labels look wrong, and are not held against it."
        )
    return " ".join(said)


def describe_unfamiliar(model: Model) -> dict[str, Any] | None:
    if (share := model.settings.unfamiliar) is None:
        return None
    decisions = stored_decisions(model.settings, model.meta)
    least = decisions.familiar_from if decisions else None
    reason = (
        f"Nothing is flagged yet: that takes a tuning on {LEAST} human-labelled records."
        if least is None
        else f"Below a familiarity of {least:.3f}, as about {share * 100:g}% of ordinary messages are."
    )
    return {"share": share, "threshold": least, "reason": reason}


def _reason(target: float, found: Thresholds) -> str:
    source = f"{found.records:,} {_SOURCES[found.source]}"
    if found.threshold is None:
        why = f"No threshold reaches it on {source}. Teach more, or lower it."
        if not found.records:
            why = f"That takes a tuning on {LEAST} human-labelled records."
        return f"A precision of {target:g} cannot be met yet, so no answer is ok. {why}"
    stricter = f", and stricter for {len(found.by_class)} of the classes" if found.by_class else ""
    return (
        f"For a precision of {target:g}, the threshold is {found.threshold:.3f}{stricter}. On {source}, "
        f"{found.share_answered:.1%} of answers are ok, and {found.expected_precision:.1%} of those right."
    )


def describe_generations(store: Store) -> dict[str, dict[str, Any] | None]:
    """By role. None where there is no such generation."""
    described: dict[str, dict[str, Any] | None] = dict.fromkeys(ROLES[1:])
    for role in ROLES[1:] if store.role == "current" else ():
        with suppress(UnknownModel):
            model = read_model(other := store.in_role(role))
            described[role] = {
                "documents": model.weight,
                "vocabulary": model.vocabulary,
                "features": {name: getattr(model.settings, name) for name in FEATURE_OPTIONS},
                "bytes": _estimated_bytes(other, model),
            }
    return described


def _estimated_bytes(store: Store, model: Model) -> int:
    def size_of(table: Table, entries: int) -> float:
        sample = next(filter(None, store.scan(table, _SAMPLE)), {})
        mean = sum(map(len, [*sample, *sample.values()])) / max(len(sample), 1)
        return max(entries, len(sample)) * (mean + _OVERHEAD)

    rows = sum(model.count(name) for name in model.head.counters if name.startswith(b"rows:"))
    layer = named_layer(model.meta)
    return round(size_of("rows", rows) + size_of("ledger", model.ledger_size)) + (layer.bytes if layer else 0)
