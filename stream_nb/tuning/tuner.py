"""Choosing a variant and a layer by held-out scores, and the held-out answers under them. It only reads."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from msgspec.structs import replace

from stream_nb.core import bounds
from stream_nb.core.settings import WEIGHTINGS, Settings
from stream_nb.maths.bayes.calibration import ALPHAS, Search, Trial
from stream_nb.maths.bayes.counts import Floats, Variant
from stream_nb.maths.bayes.familiarity import closeness, familiarity
from stream_nb.maths.bayes.trust import Trust
from stream_nb.maths.layer.gaussians import Mix
from stream_nb.maths.layer.trial import Progress, unwatched
from stream_nb.maths.weighing import Worth
from stream_nb.model import counters
from stream_nb.model.meta import (
    POOLED,
    Tuning,
    basis,
    blends,
    calibrates,
    embeds,
    is_auto,
    mix_of,
    scale_of,
    stored_layer,
    textbook,
    tunes,
    variant_of,
    weighs,
    worth_of,
)
from stream_nb.model.state import Model, read_model
from stream_nb.scoring.combine import Embedded, Layered, Score, Unsettled
from stream_nb.scoring.decide import Ranking, could_pass
from stream_nb.scoring.standing import standing_of
from stream_nb.store.protocol import Store
from stream_nb.text.vectors import vectors_of
from stream_nb.tuning import held_out, label_tuner
from stream_nb.tuning.blending import HeldVectors, LayerTrial, fit_layer
from stream_nb.tuning.held_labels import HeldLabels
from stream_nb.tuning.held_out import MIN_INFORMED, MIN_SAMPLE, HeldOut, hold_out
from stream_nb.tuning.rehearsal import held_terms, rehearse
from stream_nb.tuning.results import HeldScores, Tuned
from stream_nb.tuning.worth import choose_worth

_WITHOUT_DEFAULTS = 100
_BEYOND_LUCK = 1000  # held-out records; among fewer, the best of many candidates must win clearly
_WORTH_OF_DEFAULT = 50  # held-out records, beside which the default calibration counts as much as theirs


def is_due(model: Model, settings: Settings, tuning: Tuning | None) -> bool:
    """After a new class, or after a quarter of the model has changed, so that this ever falls due less."""
    if not tunes(settings):
        return False
    if tuning is None or tuning.basis != basis(settings):
        return model.trained and model.weight >= least_to_tune(model, settings)
    changes = model.count(counters.CHANGES) - tuning.changes
    has_new_class = is_auto(settings) and 0 < tuning.next_class <= max(model.class_ids, default=0)
    return not tuning.frozen and (has_new_class or changes >= max(25, tuning.documents / 4))


def least_to_tune(model: Model, settings: Settings) -> int:
    """Records. Only the defaults for text are there to steady what a few would choose."""
    return MIN_SAMPLE if is_auto(settings) and model.vocabulary else _WITHOUT_DEFAULTS


def is_stale(model: Model, share: float = 0) -> bool:
    """Whether the result is missing or incomplete, or unfrozen and over `share` of the model has changed."""
    settings, tuning = model.settings, model.meta.tuning
    if tuning is None or tuning.basis != basis(settings) or not tunes(settings):
        return is_due(model, settings, None)
    lacks_layer = tuning.accuracy is not None and blends(settings) != (tuning.layer is not None)
    changes = model.count(counters.CHANGES) - tuning.changes
    return not tuning.frozen and (lacks_layer or changes > share * tuning.documents)


def needs_own_tuning(model: Model, settings: Settings) -> bool:
    """Whether the stored tuning does not hold for a process that scores with these settings."""
    stored = model.settings
    is_covered = tunes(stored) and basis(settings) == basis(stored) and blends(settings) <= blends(stored)
    return tunes(settings) and not is_covered


def scope(model: Model, settings: Settings) -> object:
    """What a result of `tune` holds for."""
    return model.head.cursor.generation, scale_of(settings), bool(settings.unfamiliar)


def tune(store: Store, model: Model, settings: Settings, progress: Progress = unwatched) -> Tuned:
    """The result depends on the ledger and the counts alone. `progress` is told of each further share."""
    records = bounds.LAYER_RECORDS if blends(settings) else held_out.MOST
    default, least = variant_of(settings, None), least_to_tune(model, settings)
    tuning = Tuning(
        basis=basis(settings),
        likelihood=default.likelihood,
        weighting=default.weighting,
        alpha=default.alpha,
        reason=f"Not tuned: that takes two classes and {least} human-labelled records in the ledger.",
        sample=0,
        documents=model.weight,
        changes=model.count(counters.CHANGES),
        next_class=model.meta.next_class,
    )
    if settings.multi_label:
        return label_tuner.tune(HeldLabels.drawn(store, model, settings, records, progress), tuning, least)
    held = hold_out(store, model, records, progress)

    def errors_under(worth: Worth) -> Floats:
        held.weigh(worth)
        return Search(score, held.classes).trial(best.variant).fit.squared_errors

    def score(candidate: Variant) -> tuple[Floats, Floats]:
        progress(0)
        return held.score(candidate)

    def chosen(search: Search) -> Trial:
        first, best = search.trial(default), search.best(*_candidates(model, settings))
        count = len(best.hits)
        could_be_luck = count < MIN_SAMPLE or (count < _BEYOND_LUCK and not best.beats(first, 1))
        return first if default.likelihood == POOLED.likelihood and could_be_luck else best

    search, is_enough = Search(score, held.classes), held.model.trained and len(held.places) >= least
    if is_enough:
        held.weigh(worth_of(settings, None))
    has_defaults = least < _WITHOUT_DEFAULTS
    if not is_enough or len(search.trial(default).hits) < (MIN_INFORMED if has_defaults else least):
        return Tuned(tuning, None)
    best = chosen(search)
    if weighs(settings):
        tuning = replace(tuning, worth=choose_worth(Worth(), held.pieces, held.places, errors_under))
        held.weigh(tuning.worth)
        if tuning.worth != Worth():  # other weights can favour another variant
            best = chosen(search := Search(score, held.classes))
    variant, layer, trial = _steadied(best, default), None, None
    tuning = replace(
        tuning,
        likelihood=variant.likelihood,
        weighting=variant.weighting,
        alpha=variant.alpha,
        temperature=variant.temperature,
        exponent=variant.exponent,
        reason=_reason(settings, best, list(search.trials.values())),
        sample=len(best.hits),
        accuracy=float(best.hits.mean()),
        log_loss=best.fit.log_loss,
    )
    if embeds(settings) and (mixed := HeldVectors(held).with_spheres(*held.calibrated(variant))):
        mix, accuracy, log_loss = Mix(*mixed.strengths.tolist()), mixed.hits.mean(), mixed.losses.mean()
        tuning = replace(tuning, mix=mix, accuracy=float(accuracy), log_loss=float(log_loss))
    if blends(settings):
        report, layer, trial = fit_layer(held, variant, embeds(settings), progress)
        tuning = replace(tuning, layer=report)
        if layer:
            tuning = replace(tuning, accuracy=report.blended.accuracy, log_loss=report.blended.log_loss)
    trial = trial if layer else None
    if is_auto(settings):
        tuning = _with_young_classes(held, settings, tuning, trial, progress)
    return Tuned(tuning, layer, held_scores(held, settings, tuning, trial))


def _steadied(best: Trial, default: Variant) -> Variant:
    """A few records move the default calibration only part of the way."""
    found, share = best.variant, len(best.hits) / (len(best.hits) + _WORTH_OF_DEFAULT)
    if found.likelihood != POOLED.likelihood:
        return found
    temperature = found.temperature**share * default.temperature ** (1 - share)
    return replace(
        found, temperature=temperature, exponent=share * found.exponent + (1 - share) * default.exponent
    )


def _with_young_classes(
    held: HeldOut, settings: Settings, tuning: Tuning, trial: LayerTrial | None, progress: Progress
) -> Tuning:
    score, count = _score(held, settings, tuning, trial)
    tuning = held.sample.with_young_classes(held.model, tuning)
    is_settled = ~np.isin(held.model.class_ids, [*tuning.young, *tuning.lacking])
    layer = score.terms["layer"].scores[:count] if trial else None
    return replace(
        tuning, rules=rehearse(held, held_terms(held), score.joint[:count], layer, is_settled, progress)
    )


def score_held_out(
    store: Store, settings: Settings, keys: Sequence[bytes], progress: Progress = unwatched
) -> HeldScores | None:
    """The first few thousand of these records, under the tuning in force. None if none can be held out."""
    model = read_model(store, histograms=True)
    tuning = model.meta.tuning
    has_layer = stored_layer(settings, tuning) is not None
    if needs_own_tuning(model, settings):
        tuning, layer, _ = tune(store, model, settings, lambda share: progress(0))
        has_layer = layer is not None
    return score_records(store, model, settings, tuning, has_layer, keys, progress)


def score_as_tuned(store: Store, model: Model, settings: Settings) -> HeldScores | None:
    """The records that tuning holds out, under the tuning of `model.meta`."""
    tuning = model.meta.tuning
    if tuning is None or tuning.accuracy is None:
        return None
    return score_records(store, model, settings, tuning, stored_layer(settings, tuning) is not None)


def score_records(
    store: Store,
    model: Model,
    settings: Settings,
    tuning: Tuning | None,
    has_layer: bool,
    keys: Sequence[bytes] = (),
    progress: Progress = unwatched,
) -> HeldScores | None:
    """The first few thousand of `keys`, or else those that tuning holds out. None if none can be held out."""
    records = max(bounds.LAYER_RECORDS * has_layer, len(keys) or held_out.MOST)
    if settings.multi_label:
        return label_tuner.score(
            HeldLabels.drawn(store, model, settings, records, progress, keys), tuning, has_layer
        )
    held = hold_out(store, model, records, progress, keys)
    if not (held.model.trained and len(held.places)):
        return None
    variant, trial = variant_of(settings, tuning), None
    held.weigh(worth_of(settings, tuning))
    if has_layer and len(held.calibrated(variant)[0]) >= MIN_INFORMED:
        trial = LayerTrial(held, variant, embeds(settings), progress)
    return held_scores(held, settings, tuning, trial)


def _score(
    held: HeldOut, settings: Settings, tuning: Tuning | None, trial: LayerTrial | None
) -> tuple[Score, int]:
    """And for how many of the held-out records it holds: with a `trial`, it ends where the folds do."""
    model, places = held.model, held.places
    bayes = held.bayes(variant_of(settings, tuning), Trust(model.totals) if is_auto(settings) else None)
    embedded, layered, unsettled, count = None, None, None, len(places)
    if mix := mix_of(settings, tuning):
        has_vector = np.isin(places, list(held.sample.bags.vectors))
        embedded = Embedded(HeldVectors(held).spheres(places), has_vector, mix)
    if trial:
        informed = np.flatnonzero(bayes.knows_some)
        tried, untried = np.split(informed, [len(trial.places)])
        count, linear = int(untried[0]) if len(untried) else count, np.zeros_like(bayes.scores)
        linear[tried] = trial.linear_scores
        # Straight after a refit, Bayes is still as it was.
        frozen = bayes.scores if bayes.given_prior is None else bayes.scores - bayes.given_prior
        layered = Layered(linear, frozen, trial.strengths)
        if embedded and trial.gaussians:
            embedded.scores[tried] = trial.gaussian_scores
            embedded = embedded._replace(beside_layer=trial.gaussians.strength)
    in_layer = ~np.isin(model.class_ids, tuning.lacking) if trial and tuning else None
    if standing := standing_of(model, settings, tuning, in_layer):
        unsettled = Unsettled(standing, *held_terms(held)) if standing.is_young.any() else Unsettled(standing)
    return Score(bayes, embedded, layered, unsettled), count


def held_scores(
    held: HeldOut, settings: Settings, tuning: Tuning | None, trial: LayerTrial | None
) -> HeldScores:
    model, places, (score, count) = held.model, held.places, _score(held, settings, tuning, trial)
    shares = score.probabilities
    familiar = _familiarity(held, Ranking.of(model.labels, shares))[:count] if settings.unfamiliar else None
    return HeldScores(
        [held.sample.keys[at] for at in places[:count].tolist()],
        model.labels,
        held.classes[:count, None] == np.arange(len(model.labels)),
        shares[:count],
        Ranking.of(model.labels, shares[:count]),
        could_pass(score)[:count],
        familiar,
    )


def _familiarity(held: HeldOut, ranking: Ranking) -> Floats:
    winners, near = ranking.order[:, 0], None
    own = held.weights * (winners == held.classes)
    if held.model.dimensions:
        vectors, _ = vectors_of(held.bags(held.places), held.model.dimensions)
        means, counts = held.centres
        near = closeness(vectors, means[winners] * counts[winners, None] - vectors * own[:, None])
    return familiarity(ranking.shares[:, 0], held.features_seen(winners, own), near)


def _candidates(model: Model, settings: Settings) -> tuple[list[Variant], Sequence[float]]:
    """Families of variants, and the alphas to try in each. What the user has set is not searched."""
    plain = textbook(settings)
    if settings.likelihood != "auto":
        return [plain], [plain.alpha]
    grid = product([settings.weighting] if settings.weighting else WEIGHTINGS, ("multinomial", "complement"))
    families = [replace(plain, likelihood=likelihood, weighting=weighting) for weighting, likelihood in grid]
    return families if model.vocabulary else [plain], [settings.alpha] if settings.alpha else ALPHAS


def _reason(settings: Settings, chosen: Trial, trials: list[Trial]) -> str:
    def told(trial: Trial) -> str:
        variant = trial.variant
        return (
            f"{variant.likelihood}, {variant.weighting}, alpha {variant.alpha:g} "
            f"(accuracy {trial.hits.mean():.3f}, Brier score {trial.loss:.3f})"
        )

    tried = f"leave-one-out on {len(chosen.hits):,} records"
    if not calibrates(settings) and settings.likelihood != "auto":
        return f"Only thresholds are tuned, by {tried}."
    if len(trials) == 1:
        return f"Calibrated {told(chosen)} by {tried}."
    against = "" if chosen is trials[0] else f", against {told(trials[0])}"
    return f"Best of {len(trials)} candidates by {tried}: {told(chosen)}{against}."
