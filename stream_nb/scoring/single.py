"""One text at a time, in plain Python wherever that is faster than NumPy."""

from math import exp

import numpy as np

from stream_nb.core.records import Prediction, Status
from stream_nb.scoring.view import View
from stream_nb.scoring.word_weights import WordWeights


class Single:
    """Gives the same answers as `View.score` and `View.rank`, for texts whose words are in `words`."""

    def __init__(self, view: View, most: int) -> None:
        self.view, self.words = view, WordWeights(view.bayes, most)
        self._bars = view.bars.tolist()

    def predict(self, record_id: str | int | None, keys: list[bytes]) -> Prediction | None:
        """None if a word has not been added. It knows nothing of familiarity."""
        if (found := self.words.joint(keys)) is None:
            return None
        (joint, has_evidence, unknown), view = found, self.view
        if view.blender and has_evidence:
            correction = view.blender.refitted.correction_of_words(keys)
            live = np.array([joint])
            joint = view.blender.blend(live, correction[None], live)[0].tolist()
        if view.sharpness != 1:
            joint = [score * view.sharpness for score in joint]
        best = max(joint)
        odds = [exp(score - best) for score in joint]
        total, labels = sum(odds), view.labels
        order = sorted(range(len(odds)), key=odds.__getitem__, reverse=True)
        shares, confidence = {labels[at]: odds[at] / total for at in order}, 1 / total
        status: Status = (
            "no_evidence"
            if not has_evidence
            else "low_confidence"
            if confidence < self._bars[order[0]]
            else "ok"
        )
        rate, model = unknown / (len(keys) or 1), view.model
        return Prediction(
            record_id, labels[order[0]], confidence, shares, status, rate, "auto", model.name, model.version
        )
