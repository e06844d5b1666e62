"""Self-tuning: a sample of the ledger, scored leave-one-out under each candidate. It only reads."""

from collections.abc import Sequence
from itertools import product

from msgspec.structs import replace

from stream_nb.bayes.counts import Variant
from stream_nb.bayes.selection import ALPHAS, Search, Trial, is_clearly_better
from stream_nb.model import counters, held_out
from stream_nb.model.held_out import HeldOut
from stream_nb.model.meta import Tuning, basis, tunes, variant_of
from stream_nb.model.sample import draw_sample
from stream_nb.model.state import Model, read_model
from stream_nb.settings import WEIGHTINGS, Settings
from stream_nb.store.protocol import Store

MIN_SAMPLE = 100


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
    held = hold_out(store, model)
    variant, size, quality = variant_of(settings, None), 0, {}
    reason = f"Not tuned: that takes two classes and {MIN_SAMPLE} human-labelled records in the ledger."
    if held and len((search := Search(held.score, held.classes)).trial(variant).hits) >= MIN_SAMPLE:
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


def hold_out(store: Store, model: Model) -> HeldOut | None:
    sample = draw_sample(store, model, held_out.MOST)
    model = read_model(store, histograms=True)
    held = HeldOut(store, model, sample)
    return held if model.trained and len(held.places) >= MIN_SAMPLE else None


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
