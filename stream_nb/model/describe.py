"""A model as `info` shows it."""

import heapq
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from stream_nb.bayes.ranking import tellingness
from stream_nb.errors import UnknownModel
from stream_nb.features.keys import field_name, readable
from stream_nb.model import counters, ledger
from stream_nb.model.describe_decisions import describe_decisions, describe_unfamiliar, describe_validation
from stream_nb.model.generations import describe_generations
from stream_nb.model.meta import blends, calibrates, stored_layer, tunes, variant_of
from stream_nb.model.state import Model, read_model
from stream_nb.model.tuner import MIN_SAMPLE
from stream_nb.model.vocabulary import scan_words
from stream_nb.records import label_text
from stream_nb.store.protocol import QUEUES, Store


def describe(store: Store, top: int = 0) -> dict[str, Any]:
    model = read_model(store)
    totals, settings = model.totals, model.settings
    classes: dict[str, dict[str, Any]] = {
        label_text(label): {"documents": int(documents), "tokens": int(tokens)}
        for label, documents, tokens in zip(model.labels, totals.documents, totals.occurrences, strict=True)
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
        "documents": int(model.documents.sum()),
        "records": model.records,
        "vocabulary": model.vocabulary,
        "classes": classes,
        "settings": msgspec.json.decode(msgspec.json.encode(settings)),
        "scoring": variant | {"calibrate": calibrates(settings), "min_confidence": settings.min_confidence},
        "tuning": describe_tuning(model),
        "decisions": describe_decisions(model),
        "unfamiliar": describe_unfamiliar(model),
        "ledger": {**held, "evicted": model.count(counters.EVICTED), "oldest_age_seconds": ledger_age(store)},
        "fields": {
            "numeric": sorted(totals.numeric),
            "categorical": sorted(map(field_name, totals.categorical)),
        },
        "embeddings": msgspec.json.decode(msgspec.json.encode(model.meta.embeddings)),
        "aliases": dict(model.meta.aliases),
        **describe_generations(store),
    }


def list_models(store: Store) -> list[dict[str, Any]]:
    found = []
    for name in store.models():
        with suppress(UnknownModel):  # dropped meanwhile
            one = read_model(store.sibling(name))
            counts = {"documents": int(one.documents.sum()), "classes": len(one.labels)}
            found.append({"model": name, **counts, "vocabulary": one.vocabulary, "version": one.version})
    return found


def describe_tuning(model: Model) -> dict[str, Any]:
    tuning, variant = model.meta.tuning, variant_of(model.settings, model.meta.tuning)
    chosen = {
        name: getattr(variant, name)
        for name in ("likelihood", "weighting", "alpha", "temperature", "exponent")
    }
    chosen["layer"] = describe_layer(model)
    chosen["validation"] = describe_validation(model)
    if tuning is not None and tunes(model.settings):
        return chosen | {
            name: getattr(tuning, name) for name in ("reason", "sample", "accuracy", "log_loss", "frozen")
        }
    reason = f"Not tuned yet: that takes two classes and {MIN_SAMPLE} human-labelled records."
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
    figures = (
        f"on {report.held_out:,} held-out records, accuracy goes from {without.accuracy:.3f} to "
        f"{blended.accuracy:.3f} with it, and log loss from {without.log_loss:.3f} to {blended.log_loss:.3f}."
    )
    verdict = f"Fitted to {report.records:,} records" if stored else "Left out, as it does not clearly help"
    described = msgspec.to_builtins(report) | {"bytes": stored.bytes if stored else 0}
    del described["stored"]
    return {"in_use": stored is not None, "reason": f"{verdict}: {figures}", **described}


def ledger_age(store: Store) -> float | None:
    """Seconds since the first commit of the ledger's oldest entry."""
    born = [ledger.decode_page(page).born for queue in QUEUES for page in store.queue(queue, 1).values()]
    return max(store.read({}).now - min(born), 0) / 1e6 if born else None


def top_words(store: Store, model: Model, top: int) -> list[list[str]]:
    best: list[dict[bytes, float]] = [{} for _ in model.labels]
    for words, rows in scan_words(store, model):
        keys, scores = list(words), tellingness(rows.documents, model.totals.documents)
        for column, kept in enumerate(best):
            cutoff = np.sort(scores[:, column])[-top:][0]
            for at in np.flatnonzero((scores[:, column] >= cutoff) & (scores[:, column] > 0)):
                kept[keys[at]] = float(scores[at, column])
            best[column] = dict(heapq.nsmallest(top, kept.items(), key=lambda pair: (-pair[1], pair[0])))
    return [list(map(readable, kept)) for kept in best]
