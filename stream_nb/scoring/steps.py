"""How many records an entrance tags before it sends their answers on."""

from stream_nb.core import bounds
from stream_nb.scoring.scorer import Scorer

_ALWAYS_FITS = 100  # records; so few are not worth a look at the store


def next_step(scorer: Scorer, waiting: int) -> int:
    """As many of the `waiting` records as have answers that fit in memory together."""
    if waiting <= _ALWAYS_FITS:
        return waiting
    # Not the model as last seen, which may have had far fewer classes.
    model = scorer.current()
    return model.within_a_step(min(waiting, bounds.records_per_step(len(model.labels))))
