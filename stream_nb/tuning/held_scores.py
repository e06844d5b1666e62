"""What a model would answer for some of its own records, if it had never learned them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.core import bounds
from stream_nb.core.records import Label
from stream_nb.core.settings import Settings
from stream_nb.maths.bayes.counts import Flags, Floats, Integers
from stream_nb.maths.bayes.familiarity import closeness, familiarity
from stream_nb.maths.bayes.naive_bayes import probabilities
from stream_nb.maths.layer.trial import Progress
from stream_nb.model.meta import Tuning, embeds, mix_of, variant_of
from stream_nb.model.state import Model
from stream_nb.scoring.combine import Embedded, Layered, Score, Standing
from stream_nb.scoring.decide import Ranking
from stream_nb.store.protocol import Store
from stream_nb.text.vectors import vectors_of
from stream_nb.tuning import held_out
from stream_nb.tuning.blending import HeldVectors, LayerTrial
from stream_nb.tuning.held_out import MIN_SAMPLE, READING_SHARE, HeldOut, hold_out


class HeldScores(NamedTuple):
    """An entry for each record, in the order of the sample. A class's only record is never among them."""

    keys: list[bytes]  # in the ledger
    labels: list[Label]  # of the model's classes
    classes: Integers  # the true ones, as places in `labels`
    probabilities: Floats  # (records, classes)
    ranking: Ranking  # of the winners alone
    has_evidence: Flags  # without it, the status would be `no_evidence`
    familiarity: Floats | None  # only under --unfamiliar


def score_records(
    store: Store,
    model: Model,
    settings: Settings,
    tuning: Tuning | None,
    has_layer: bool,
    keys: Sequence[bytes] = (),
    progress: Progress = lambda share: None,
) -> HeldScores | None:
    """The first few thousand of `keys`, or else those that tuning holds out. None if none can be held out."""
    records = max(bounds.LAYER_RECORDS * has_layer, len(keys) or held_out.MOST)
    held = hold_out(store, model, records, progress, keys)
    if not (held.model.trained and len(held.places)):
        return None
    variant, trial = variant_of(settings, tuning), None
    if has_layer and len(held.calibrated(variant)[0]) >= MIN_SAMPLE:
        vectors = HeldVectors(held) if embeds(settings) else None
        trial = LayerTrial(held, variant, vectors, lambda share: progress(share * (1 - READING_SHARE)))
    return held_scores(held, settings, tuning, trial)


def held_scores(
    held: HeldOut, settings: Settings, tuning: Tuning | None, trial: LayerTrial | None
) -> HeldScores:
    """With the `trial` of a layer, it ends where the layer's folds do."""
    model, places = held.model, held.places
    bayes, embedded, layered, count = held.bayes(variant_of(settings, tuning)), None, None, len(places)
    if mix := mix_of(settings, tuning):
        has_vector = np.isin(places, list(held.sample.bags.vectors))
        embedded = Embedded(HeldVectors(held).spheres(places), has_vector, mix)
    if trial:
        informed = np.flatnonzero(bayes.knows_some)
        tried, untried = np.split(informed, [len(trial.places)])
        count, linear = int(untried[0]) if len(untried) else count, np.zeros_like(bayes.scores)
        linear[tried] = trial.linear_scores
        # Straight after a refit, Bayes is still as it was, and every class is settled.
        frozen = bayes.scores if bayes.given_prior is None else bayes.scores - bayes.given_prior
        standing = Standing(np.arange(len(model.labels)), np.zeros(0, np.int64), np.zeros(0))
        layered = Layered(linear, frozen, trial.strengths, standing)
        if embedded and trial.gaussians:
            embedded.scores[tried] = trial.gaussian_scores
            embedded = embedded._replace(beside_layer=trial.gaussians.strength)
    score = Score(bayes, embedded, layered)
    shares = probabilities(score.logits)
    familiar = _familiarity(held, Ranking.of(model.labels, shares))[:count] if settings.unfamiliar else None
    return HeldScores(
        [held.sample.keys[at] for at in places[:count].tolist()],
        model.labels,
        held.classes[:count],
        shares[:count],
        Ranking.of(model.labels, shares[:count]),
        score.has_evidence[:count],
        familiar,
    )


def _familiarity(held: HeldOut, ranking: Ranking) -> Floats:
    winners, near = ranking.order[:, 0], None
    own = held.sample.weights[held.places] * (winners == held.classes)
    if held.model.dimensions:
        vectors, _ = vectors_of(held.bags(held.places), held.model.dimensions)
        means, counts = held.centres
        near = closeness(vectors, means[winners] * counts[winners, None] - vectors * own[:, None])
    return familiarity(ranking.shares[:, 0], held.features_seen(winners, own), near)
