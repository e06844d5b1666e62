"""Self-tuning: a sample of the ledger, scored leave-one-out under each candidate. It only reads."""

import random
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_nb.bayes.counts import Integers, Variant
from stream_nb.bayes.leave_one_out import LeaveOneOut
from stream_nb.bayes.selection import ALPHAS, Search, Trial, is_clearly_better
from stream_nb.features.bags import Bag, Bags
from stream_nb.model import counters, ledger
from stream_nb.model.evidence import evidence_of, numbers_of
from stream_nb.model.meta import Tuning, basis, tunes, variant_of
from stream_nb.model.state import Model
from stream_nb.settings import WEIGHTINGS, Settings
from stream_nb.store.protocol import Store

MIN_SAMPLE = 100
SAMPLE = 3000
_MAX_CELLS = 10_000_000  # a sample's words times the classes: bounds tuning's time and memory
_ROWS_PER_READ = 20_000


class Sample(NamedTuple):
    scores: LeaveOneOut
    classes: Integers


def is_due(model: Model, settings: Settings, tuning: Tuning | None) -> bool:
    """After a quarter of the model has changed, so that tuning's share of the work keeps falling."""
    if not tunes(settings):
        return False
    if tuning is None or tuning.basis != basis(settings):
        return model.trained and int(model.documents.sum()) >= MIN_SAMPLE
    return not tuning.frozen and model.count(counters.CHANGES) - tuning.changes >= max(
        25, tuning.documents / 4
    )


def is_stale(model: Model, tuning: Tuning | None) -> bool:
    """Whether anything at all has changed since a result that may be replaced."""
    if tuning is None:
        return is_due(model, model.settings, None)
    return not tuning.frozen and model.count(counters.CHANGES) != tuning.changes


def tune(store: Store, model: Model, settings: Settings, previous: Tuning | None) -> Tuning:
    sample = draw_sample(store, model)
    variant, size, quality = variant_of(settings, None), 0, {}
    reason = f"Not tuned: that takes two classes and {MIN_SAMPLE} human-labelled records in the ledger."
    if sample and len((search := Search(*sample)).trial(variant).hits) >= MIN_SAMPLE:
        chosen = best = search.best(*_candidates(model, settings))
        if previous and previous.accuracy is not None:
            incumbent = search.trial(variant_of(settings, previous))
            chosen = best if incumbent is best or is_clearly_better(best, incumbent) else incumbent
        variant, size = chosen.variant, len(chosen.hits)
        reason = _reason(chosen, best, list(search.trials.values()))
        quality = {"accuracy": float(chosen.hits.mean()), "log_loss": chosen.fit.log_loss}
    return Tuning(
        basis=basis(settings),
        likelihood=variant.likelihood,
        weighting=variant.weighting,
        alpha=variant.alpha,
        temperature=variant.temperature,
        exponent=variant.exponent,
        reason=reason,
        sample=size,
        documents=int(model.documents.sum()),
        changes=model.count(counters.CHANGES),
        frozen=bool(previous and previous.frozen),
        **quality,
    )


def draw_sample(store: Store, model: Model) -> Sample | None:
    """Human-labelled records from all over the ledger, so that a file sorted by label is no trouble."""
    held = model.count(counters.slots_of("human")) - model.count(counters.expired_of("human"))
    pages = store.queue("human", SAMPLE if held < 50 * SAMPLE else SAMPLE // 5, spread=True)
    ids = [key for page in pages.values() for key in ledger.decode_page(page).ids]
    ids = random.Random(0).sample(ids, min(len(ids), SAMPLE))
    reading = store.read({"ledger": ids}, histograms=True)
    assert reading.head is not None
    model = Model(model.name, reading.head, model)

    bags: list[Bag] = []
    classes, versions, room = [], [], _MAX_CELLS // max(len(model.labels), 4)
    for stored in filter(None, reading.values["ledger"]):
        entry = ledger.decode_entry(stored)
        if entry.bag and not entry.auto and model.documents[column := model.columns[entry.class_id]] > 1:
            room -= len(entry.bag.keys) // 12 + len(entry.bag.counts or ())
            if room < 0 and len(bags) >= 2 * MIN_SAMPLE:
                break
            bags.append(entry.bag)
            classes.append(column)
            versions.append(ledger.learned_at(stored))
    if not model.trained or len(bags) < MIN_SAMPLE:
        return None

    # Read in short steps, so under live learning the rows can be a little newer than the totals.
    matrix, values = (whole := Bags.of(bags)).matrix, []
    for start in range(0, len(matrix.keys), _ROWS_PER_READ):
        values += store.read({"rows": matrix.keys[start : start + _ROWS_PER_READ]}).values["rows"]
    rows, entries, own = model.rows(values), matrix.counts.tocoo(), np.array(classes)
    counted = rows.created[entries.col] <= np.array(versions)[entries.row]
    counted &= rows.occurrences[entries.col, own[entries.row]] >= entries.data
    evidence = evidence_of(matrix.keys, matrix.counts, rows.occurrences, rows.documents)
    return Sample(LeaveOneOut(model.totals, evidence, numbers_of(model, whole), own, counted), own)


def _candidates(model: Model, settings: Settings) -> tuple[list[Variant], Sequence[float]]:
    """Families of variants, and the alphas to try in each. What the user has set is not searched."""
    textbook = variant_of(settings, None)
    if settings.likelihood != "auto":
        return [textbook], [textbook.alpha]
    grid = product([settings.weighting] if settings.weighting else WEIGHTINGS, ("multinomial", "complement"))
    families = [
        replace(textbook, likelihood=likelihood, weighting=weighting) for weighting, likelihood in grid
    ]
    return families if model.vocabulary else [textbook], [settings.alpha] if settings.alpha else ALPHAS


def _reason(chosen: Trial, best: Trial, trials: list[Trial]) -> str:
    def told(trial: Trial) -> str:
        variant = trial.variant
        return (
            f"{variant.likelihood}, {variant.weighting}, alpha {variant.alpha:g} "
            f"(accuracy {trial.hits.mean():.3f}, Brier score {trial.loss:.3f})"
        )

    tried = f"leave-one-out on {len(chosen.hits):,} records"
    if len(trials) == 1:
        return f"Calibrated {told(chosen)} by {tried}."
    if chosen is not best:
        return f"Kept {told(chosen)}: by {tried}, {told(best)} is not clearly better."
    against = "" if chosen is trials[0] else f", against {told(trials[0])}"
    return f"Best of {len(trials)} candidates by {tried}: {told(chosen)}{against}."
