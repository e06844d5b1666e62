"""What a model would answer for some of its own records, if it had never learned them."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from stream_nb.core.records import Label, label_key
from stream_nb.maths.bayes.counts import Flags, Floats, Integers, Variant
from stream_nb.maths.bayes.familiarity import closeness, familiarity
from stream_nb.maths.bayes.naive_bayes import probabilities
from stream_nb.maths.bayes.prior import given_prior
from stream_nb.maths.layer.gaussians import Mix
from stream_nb.text.vectors import vectors_of
from stream_nb.tuning.embedding_fit import HeldVectors
from stream_nb.tuning.held_out import HeldOut
from stream_nb.tuning.layer_fit import LayerTrial


class HeldScores(NamedTuple):
    """An entry for each record, in the order of the sample. A class's only record is never among them."""

    keys: list[bytes]  # in the ledger
    labels: list[Label]  # of the model's classes
    classes: Integers  # the true ones, as places in `labels`
    probabilities: Floats  # (records, classes)
    has_evidence: Flags  # without it, the status would be `no_evidence`
    familiarity: Floats | None = None  # only under --unfamiliar


def held_scores(
    held: HeldOut, variant: Variant, vectors: HeldVectors | None, mix: Mix | None, layer: LayerTrial | None
) -> HeldScores:
    """Puts the terms together as a scorer does. With a `layer`, it ends where the layer's folds do."""
    model, places = held.model, held.places
    informed, bayes = held.calibrated(variant)
    knows_some = np.isin(places, informed)
    joint = np.zeros((len(places), len(model.labels)))
    joint[knows_some], has_evidence = bayes, knows_some
    if vectors and mix:
        has_vector = np.isin(places, list(held.sample.bags.vectors))
        joint = np.where(has_vector, mix.bayes, 1)[:, None] * joint + mix.embeddings * vectors.spheres(places)
        has_evidence = knows_some | (has_vector & (mix.embeddings > 0))
    count = len(places)
    if layer:
        joint[np.isin(places, layer.places)] = layer.joint
        if len(layer.places) < len(informed):
            count = int(np.searchsorted(places, informed[len(layer.places)]))
    # Without a known feature the prior is all that Bayes has. Elsewhere a given one replaces its own.
    if variant.prior is not None:
        joint[knows_some] -= held.prior(variant)[knows_some]
    plain = np.flatnonzero(~knows_some | (variant.prior is not None))
    for at, prior in zip(plain, _plain_priors(held, variant, plain), strict=True):
        joint[at] += prior
    keys = [held.sample.keys[at] for at in places[:count].tolist()]
    return HeldScores(
        keys, model.labels, held.classes[:count], probabilities(joint[:count]), has_evidence[:count]
    )


def _plain_priors(held: HeldOut, variant: Variant, records: Integers) -> Iterator[Floats]:
    """The given prior, or else the classes' shares, without each of these held-out records."""
    names = list(map(label_key, held.model.labels))

    @cache
    def without(column: int, weight: int) -> Floats:
        documents = held.model.totals.documents.copy()
        documents[column] -= weight
        return given_prior(variant.prior or "learned", documents, names)

    return map(without, held.classes[records].tolist(), held.sample.weights[held.places[records]].tolist())


def held_familiarity(held: HeldOut, probabilities: Floats) -> Floats:
    """For the first held-out records: as many as `probabilities` has rows."""
    count, winners = len(probabilities), np.zeros(len(held.places), np.int64)
    winners[:count] = probabilities.argmax(axis=1)
    own = held.sample.weights[held.places] * (winners == held.classes)
    near = None
    if held.model.dimensions:
        vectors, _ = vectors_of(held.bags(held.places), held.model.dimensions)
        means, counts = held.centres
        near = closeness(vectors, means[winners] * counts[winners, None] - vectors * own[:, None])[:count]
    return familiarity(probabilities.max(axis=1), held.features_seen(winners, own)[:, :count], near)
