"""The answers for a batch, as columns. A `Prediction` or its JSON is made only when it is asked for."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from stream_nb.core.errors import Skipped, Wording
from stream_nb.core.records import Label, Labels, Prediction, Rejects, Status, label_text
from stream_nb.maths.bayes.counts import Flags, Integers
from stream_nb.model.state import Model
from stream_nb.scoring.decide import Ranking
from stream_nb.store.forking import cached_property
from stream_nb.text.bags import Bag, Bags
from stream_nb.text.keys import readable
from stream_nb.text.matrix import Matrix

_P = TypeVar("_P", bound=Prediction)
_ENCODER = msgspec.json.Encoder()


class _Encodable(Prediction, omit_defaults=True):
    """Encodes as `to_dict` does, without the dictionaries in between."""

    input: Any = msgspec.UNSET


class Answers(NamedTuple):
    """For records that were scored together, under one version."""

    version: int | None  # None if there was no model
    ranking: Ranking
    statuses: list[Status]
    reasons: Sequence[str | None]
    tokens: Integers  # word occurrences
    unknown: Integers  # those that are out of vocabulary
    explanations: list[dict[str, Any]] | None = None
    model: Model | None = None
    new_words: tuple[Matrix, Flags] | None = None
    bags: Bags | None = None
    time: int = 0  # the store's, for the first record. Each further one is a microsecond later

    def oov_rates(self) -> Iterable[float | None]:
        if self.version is None:
            return repeat(None, len(self.tokens))
        return list((self.unknown / np.maximum(self.tokens, 1)).tolist())


@dataclass
class Tagged:
    """`ids`, `labels`, `statuses`, `tokens` and `unknown` have one entry per item, rejected ones included."""

    model: str
    ids: list[str | int | None]
    parts: list[Answers]
    rejects: Rejects
    wording: Wording

    def __post_init__(self) -> None:
        self.labels = list(chain.from_iterable(part.ranking.winners() for part in self.parts))
        self.statuses = list(chain.from_iterable(part.statuses for part in self.parts))
        self.tokens = np.concatenate([part.tokens for part in self.parts])
        self.unknown = np.concatenate([part.unknown for part in self.parts])
        for index, error in self.rejects:
            self.labels[index] = None
            self.statuses[index] = "skipped" if isinstance(error, Skipped) else "rejected"

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def answers(self) -> Sequence[Labels | None]:
        """`labels`, or under --multi-label each item's set."""
        if self.parts[-1].ranking.chosen is None:
            return self.labels
        answers = chain.from_iterable(part.ranking.answers() for part in self.parts)
        return [None if label is None else one for label, one in zip(self.labels, answers, strict=True)]

    @cached_property
    def predictions(self) -> list[Prediction]:
        return self._built(Prediction, lambda label: label)

    def json(self, inputs: Iterable[object] | None = None) -> list[bytes]:
        """Each prediction as JSON. With `inputs`, each has its entry as `input`, unless that is UNSET."""
        return list(map(_ENCODER.encode, self._encodable(inputs)))

    def json_lines(self, inputs: Iterable[object] | None = None) -> bytes:
        return _ENCODER.encode_lines(self._encodable(inputs))

    def bags(self) -> Iterator[Bag]:
        """Each item's features, if there was a model."""
        return chain.from_iterable(part.bags or () for part in self.parts)

    def keep_only_answers(self) -> None:
        """The model and the features take far more memory. `bags` and `new_words` are empty from now on."""
        self.parts = [part._replace(model=None, new_words=None, bags=None) for part in self.parts]

    def new_words(self, most: int | None = None) -> Counter[str]:
        """For each unknown word, how many messages had it. With `most`, only the commonest of each part."""
        words: Counter[str] = Counter()
        for matrix, is_new in filter(None, (part.new_words for part in self.parts)):
            places, starts = is_new.nonzero()[0], matrix.counts.indptr
            messages = starts[places + 1] - starts[places]
            if most is not None and len(places) > most:
                kept = np.argsort(-messages, kind="stable")[:most]
                places, messages = places[kept], messages[kept]
            names = map(readable, map(matrix.keys.__getitem__, places.tolist()))
            words.update(dict(zip(names, messages.tolist(), strict=True)))
        return words

    def _encodable(self, inputs: Iterable[object] | None) -> list[_Encodable]:
        built = self._built(_Encodable, label_text)
        for prediction, given in zip(built, inputs or (), strict=False):
            prediction.input = given
        return built

    def _built(self, kind: type[_P], spell: Callable[[Label], Label]) -> list[_P]:
        built: list[_P] = []
        for part in self.parts:
            some = slice(len(built), len(built) + len(part.statuses))
            built += map(
                kind,
                self.ids[some],
                self.labels[some],
                part.ranking.confidences(),
                part.ranking.probabilities(spell),
                part.statuses,
                part.oov_rates(),
                repeat("auto"),
                repeat(self.model),
                repeat(part.version or 0),
                repeat(None),
                part.explanations or repeat(None),
                part.reasons,
                part.ranking.label_lists(),
            )
        for index, error in self.rejects:
            version, summary = built[index].version, error.summary(self.wording)
            no_labels = None if built[index].labels is None else list[Label]()
            built[index] = kind(
                error.id, None, None, {}, self.statuses[index], None, "auto", self.model, version, summary
            )
            built[index].labels = no_labels
        return built
