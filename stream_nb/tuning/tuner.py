"""Self-tuning: choosing a variant by leave-one-out scores, and then fitting the layer. It only reads."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from stream_nb.core import bounds
from stream_nb.core.settings import WEIGHTINGS, Settings
from stream_nb.maths.bayes.counts import Floats, Variant
from stream_nb.maths.bayes.selection import ALPHAS, Search, Trial
from stream_nb.maths.layer.fitted import Layer
from stream_nb.maths.layer.gaussians import Mix
from stream_nb.maths.layer.trial import Progress
from stream_nb.model import counters
from stream_nb.model.meta import (
    Tuning,
    basis,
    blends,
    calibrates,
    embeds,
    mix_of,
    stored_layer,
    tunes,
    variant_of,
)
from stream_nb.model.state import Model, read_model
from stream_nb.store.protocol import Store
from stream_nb.tuning import held_out
from stream_nb.tuning.embedding_fit import HeldVectors
from stream_nb.tuning.held_out import HeldOut
from stream_nb.tuning.held_scores import HeldScores, held_familiarity, held_scores
from stream_nb.tuning.layer_fit import LayerTrial, fit_layer
from stream_nb.tuning.sample import draw_sample

MIN_SAMPLE = 100
_READING_SHARE = 0.2  # of the work, as the progress bar shows it


def is_due(model: Model, settings: Settings, tuning: Tuning | None) -> bool:
    """After a quarter of the model has changed, so that tuning's share of the work keeps falling."""
    if not tunes(settings):
        return False
    if tuning is None or tuning.basis != basis(settings):
        return model.trained and int(model.documents.sum()) >= MIN_SAMPLE
    return not tuning.frozen and model.count(counters.CHANGES) - tuning.changes >= max(
        25, tuning.documents / 4
    )


def is_stale(model: Model, share: float = 0) -> bool:
    """Whether the result is missing or incomplete, or unfrozen and over `share` of the model has changed."""
    settings, tuning = model.settings, model.meta.tuning
    if tuning is None or tuning.basis != basis(settings) or not tunes(settings):
        return is_due(model, settings, None)
    lacks_layer = tuning.accuracy is not None and blends(settings) != (tuning.layer is not None)
    changes = model.count(counters.CHANGES) - tuning.changes
    return not tuning.frozen and (lacks_layer or changes > share * tuning.documents)


class Tuned(NamedTuple):
    tuning: Tuning
    layer: Layer | None
    held: HeldScores | None = None  # under this result; None if there was too little to tune on


def tune(store: Store, model: Model, settings: Settings, progress: Progress = lambda share: None) -> Tuned:
    """The result depends on the ledger and the counts alone. `progress` is told of each further share."""
    records = bounds.LAYER_RECORDS if blends(settings) else held_out.MOST
    held = hold_out(store, model, records, lambda share: progress(share * _READING_SHARE))
    variant, size, accuracy, log_loss, report, layer = variant_of(settings, None), 0, None, None, None, None
    mix, scores = None, None
    reason = f"Not tuned: that takes two classes and {MIN_SAMPLE} human-labelled records in the ledger."

    def score(candidate: Variant) -> tuple[Floats, Floats]:
        assert held is not None
        progress(0)
        return held.score(candidate)

    if held and len((search := Search(score, held.classes)).trial(variant).hits) >= MIN_SAMPLE:
        best = search.best(*_candidates(model, settings))
        variant, size, reason = best.variant, len(best.hits), _reason(best, list(search.trials.values()))
        accuracy, log_loss = float(best.hits.mean()), best.fit.log_loss
        vectors = HeldVectors(held) if embeds(settings) else None
        if vectors and (mixed := vectors.with_spheres(*held.calibrated(variant))):
            mix = Mix(*mixed.strengths.tolist())
            accuracy, log_loss = float(mixed.hits.mean()), float(mixed.losses.mean())
        trial = None
        if blends(settings):
            report, layer, trial = fit_layer(
                store, held, variant, vectors, lambda share: progress(share * (1 - _READING_SHARE))
            )
        if report and layer:
            accuracy, log_loss = report.blended.accuracy, report.blended.log_loss
        if not calibrates(settings) and settings.likelihood != "auto":
            reason = f"Only thresholds are tuned, by leave-one-out on {size:,} records."
        served = variant if calibrates(settings) else replace(variant, temperature=1.0, exponent=0.0)
        served_mix = (calibrates(settings) and mix) or Mix()
        scores = _scores(settings, held, served, vectors, served_mix, trial if layer else None)
    tuning = Tuning(
        basis=basis(settings),
        likelihood=variant.likelihood,
        weighting=variant.weighting,
        alpha=variant.alpha,
        temperature=variant.temperature,
        exponent=variant.exponent,
        reason=reason,
        sample=size,
        accuracy=accuracy,
        log_loss=log_loss,
        documents=int(model.documents.sum()),
        changes=model.count(counters.CHANGES),
        mix=mix,
        layer=report,
    )
    return Tuned(tuning, layer, scores)


def score_held_out(
    store: Store, settings: Settings, keys: Sequence[bytes], progress: Progress = lambda share: None
) -> HeldScores | None:
    """The first few thousand of these records, under the tuning in force. None if none can be held out."""
    model = read_model(store, histograms=True)
    tuning = model.meta.tuning
    has_layer = stored_layer(settings, tuning) is not None
    if needs_own_tuning(model, settings):
        tuning, layer, _ = tune(store, model, settings, lambda share: progress(0))
        has_layer = layer is not None
    return _held_under(store, model, settings, tuning, has_layer, keys, progress)


def score_as_tuned(store: Store, model: Model, settings: Settings) -> HeldScores | None:
    """The records that tuning holds out, under the tuning of `model.meta`."""
    tuning = model.meta.tuning
    if tuning is None or tuning.accuracy is None:
        return None
    return _held_under(store, model, settings, tuning, stored_layer(settings, tuning) is not None)


def _held_under(
    store: Store,
    model: Model,
    settings: Settings,
    tuning: Tuning | None,
    has_layer: bool,
    keys: Sequence[bytes] | None = None,
    progress: Progress = lambda share: None,
) -> HeldScores | None:
    records = max(bounds.LAYER_RECORDS * has_layer, held_out.MOST if keys is None else len(keys))
    held = _drawn(store, model, records, lambda share: progress(share * _READING_SHARE), keys or ())
    if not (held.model.trained and len(held.places)):
        return None
    variant, trial = variant_of(settings, tuning), None
    vectors = HeldVectors(held) if embeds(settings) else None
    if has_layer and len(held.calibrated(variant)[0]) >= MIN_SAMPLE:
        trial = LayerTrial(held, variant, vectors, lambda share: progress(share * (1 - _READING_SHARE)))
    return _scores(settings, held, variant, vectors, mix_of(settings, tuning), trial)


def _scores(
    settings: Settings,
    held: HeldOut,
    variant: Variant,
    vectors: HeldVectors | None,
    mix: Mix | None,
    trial: LayerTrial | None,
) -> HeldScores:
    scores = held_scores(held, variant, vectors, mix, trial)
    if settings.unfamiliar:
        return scores._replace(familiarity=held_familiarity(held, scores.probabilities))
    return scores


def needs_own_tuning(model: Model, settings: Settings) -> bool:
    """Whether the stored tuning does not hold for a process that scores with these settings."""
    stored = model.settings
    is_covered = tunes(stored) and basis(settings) == basis(stored) and blends(settings) <= blends(stored)
    return tunes(settings) and not is_covered


def hold_out(
    store: Store, model: Model, records: int = held_out.MOST, progress: Progress = lambda share: None
) -> HeldOut | None:
    held = _drawn(store, model, records, progress)
    return held if held.model.trained and len(held.places) >= MIN_SAMPLE else None


def _drawn(
    store: Store, model: Model, records: int, progress: Progress, first: Sequence[bytes] = ()
) -> HeldOut:
    slots = model.ledger_size
    sample = draw_sample(
        store, model, records, lambda entries: progress(entries / max(slots, entries, 1)), first
    )
    now = read_model(store, histograms=True)
    return HeldOut(store, now, sample.of_classes(now.columns))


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


def _reason(chosen: Trial, trials: list[Trial]) -> str:
    def told(trial: Trial) -> str:
        variant = trial.variant
        return (
            f"{variant.likelihood}, {variant.weighting}, alpha {variant.alpha:g} "
            f"(accuracy {trial.hits.mean():.3f}, Brier score {trial.loss:.3f})"
        )

    tried = f"leave-one-out on {len(chosen.hits):,} records"
    if len(trials) == 1:
        return f"Calibrated {told(chosen)} by {tried}."
    against = "" if chosen is trials[0] else f", against {told(trials[0])}"
    return f"Best of {len(trials)} candidates by {tried}: {told(chosen)}{against}."
