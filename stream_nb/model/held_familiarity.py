"""How familiar a model would find some of its own records, if it had never learned them."""

import numpy as np

from stream_nb.bayes.counts import Floats
from stream_nb.bayes.familiarity import closeness, familiarity
from stream_nb.features.vectors import vectors_of
from stream_nb.model.held_out import HeldOut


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
