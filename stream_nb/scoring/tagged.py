"""The answers for a batch, with what monitoring needs to know of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from stream_nb.bayes.counts import Flags, Integers
from stream_nb.errors import InvalidRecord, Wording
from stream_nb.features.keys import readable
from stream_nb.features.matrix import Matrix
from stream_nb.records import Item, Prediction, Rejects


@dataclass
class Tagged:
    """`predictions`, `tokens` and `unknown` have one entry per item, rejected ones included."""

    predictions: list[Prediction]
    tokens: Integers
    unknown: Integers
    rejects: Rejects = field(default_factory=list)
    _unknown_words: list[tuple[Matrix, Flags]] = field(default_factory=list)

    @classmethod
    def of(cls, predictions: list[Prediction]) -> Self:
        return cls(predictions, *np.zeros((2, len(predictions)), np.int64))

    @staticmethod
    def joined(parts: Sequence["Tagged"]) -> "Tagged":
        if len(parts) == 1:
            return parts[0]
        return Tagged(
            [prediction for part in parts for prediction in part.predictions],
            np.concatenate([part.tokens for part in parts]),
            np.concatenate([part.unknown for part in parts]),
            [],
            [words for part in parts for words in part._unknown_words],
        )

    def among(self, items: Sequence[Item], model: str, version: int, wording: Wording) -> "Tagged":
        """These answers for the records among `items`, with a rejected prediction for each of the others."""
        if len(items) == len(self.predictions):
            return self
        answers = iter(self.predictions)
        predictions = [
            Prediction(
                item.id, None, None, {}, "rejected", None, "auto", model, version, item.summary(wording)
            )
            if isinstance(item, InvalidRecord)
            else next(answers)
            for item in items
        ]
        rejects = [(index, item) for index, item in enumerate(items) if isinstance(item, InvalidRecord)]
        counts = np.zeros((2, len(items)), np.int64)
        counts[:, [not isinstance(item, InvalidRecord) for item in items]] = self.tokens, self.unknown
        return Tagged(predictions, counts[0], counts[1], rejects, self._unknown_words)

    def new_words(self) -> Counter[str]:
        """For each unknown word, how many messages had it."""
        words: Counter[str] = Counter()
        for (keys, counts), is_new in self._unknown_words:
            columns, messages = np.flatnonzero(is_new).tolist(), np.diff(counts.indptr)[is_new].tolist()
            words.update({readable(keys[column]): n for column, n in zip(columns, messages, strict=True)})
        return words


def untrained(model: str, version: int, record_id: str | int | None, oov_rate: float | None) -> Prediction:
    return Prediction(record_id, None, None, {}, "untrained", oov_rate, "auto", model, version)
