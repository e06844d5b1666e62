"""What a tuning gives."""

from typing import NamedTuple

from stream_nb.core.records import Label
from stream_nb.maths.bayes.counts import Flags, Floats
from stream_nb.maths.layer.fitted import Layer
from stream_nb.model.meta import Tuning
from stream_nb.scoring.decide import Ranking


class HeldScores(NamedTuple):
    """An entry for each record, in the order of the sample. A class's only record is never among them."""

    keys: list[bytes]  # in the ledger
    labels: list[Label]  # of the model's classes
    truth: Flags  # (records, classes)
    probabilities: Floats  # likewise
    ranking: Ranking  # of the winners alone
    has_evidence: Flags  # without enough of it, the status would not be `ok` at any threshold
    familiarity: Floats | None = None  # only under --unfamiliar


class Tuned(NamedTuple):
    tuning: Tuning
    layer: Layer | None
    held: HeldScores | None = None  # under this result; None if there was too little to tune on
