"""A `Classifier` as an estimator uses it: every row counts, and the same calls give the same model."""

from collections.abc import Hashable, Mapping, Sequence
from functools import reduce
from typing import Any

import msgspec
import numpy as np
from scipy.special import log_softmax

from stream_nb.core.batch import Batch
from stream_nb.core.errors import StreamNBError, UnknownModel
from stream_nb.core.records import Item, Label, Record, label_key
from stream_nb.core.settings import LIMIT_OPTIONS, STORED_OPTIONS, Choices, InputFields, Limits, Settings
from stream_nb.formats.parsing import RecordParser
from stream_nb.maths.bayes.counts import Floats
from stream_nb.maths.bayes.naive_bayes import NaiveBayes, Sums
from stream_nb.model.creation import new_meta, start_generation
from stream_nb.python.arguments import Strict, refuse_others
from stream_nb.python.classifier import Classifier
from stream_nb.python.estimators.labels import Labels
from stream_nb.scoring.lookup import Lookup
from stream_nb.scoring.view import View
from stream_nb.store import open_store

CONTENT_OPTIONS = ("text_field", "numeric_field", "categorical_field")
OPTIONS = (*STORED_OPTIONS, *LIMIT_OPTIONS, *CONTENT_OPTIONS)

_TEXTBOOK = ("multinomial", "complement", "bernoulli")  # those that scikit-learn has too


def parser_for(options: Mapping[str, Any]) -> RecordParser:
    """It reads only content, so a column of ids or labels among the features has no effect."""
    refuse_others(options, OPTIONS)
    return RecordParser(InputFields.of({**options, "no_ids": True}), Limits.of(options), feedback=False)


class Adapted:
    """With `is_new`, it raises if the store has a model of that name, and leaves that one as it is."""

    def __init__(self, store: str | None, model: str, options: Mapping[str, Any], is_new: bool) -> None:
        self._labels, options = Labels(), dict(options)
        for name in ("prior", "min_confidence"):
            if isinstance(shares := options.get(name), Mapping):
                options[name] = {self._labels.name(label): share for label, share in shares.items()}
        if store and is_new:
            _create(store, model, Choices.of(options))
        self.classifier = Classifier(store, model, **options)

    def learn(self, batch: Batch, labels: Sequence[Hashable], weights: Sequence[int] | None = None) -> None:
        """Gives the batch its labels and weights. A weight of 0 leaves its record out."""
        batch.labels = list(map(self._labels.name, labels))
        for at, item in batch.others.items():
            assert isinstance(item, Record)
            item.label, batch.labels[at] = batch.labels[at], None
        for at, weight in enumerate(weights or ()):
            if weight > 1 and isinstance(record := batch[at], Record):
                record.weight = weight
                batch[at] = record
        if weights and 0 in weights:
            batch = batch.taken([at for at, weight in enumerate(weights) if weight])
        engine = self.classifier._engine
        engine.learn(batch, Strict(0, len(batch)))
        engine.keep_up()  # here and now: a refit in a thread would make the answers depend on timing
        self.classifier._watch_the_clock()

    @property
    def classes(self) -> list[Hashable]:
        return list(map(self._labels.label, self.classifier.classes))

    def shares_of(self, item: Item) -> dict[Hashable, float]:
        try:
            shares = self.classifier._engine.scorer.tag_one(item).probabilities
        except UnknownModel:
            return {}
        found = {self._labels.label(name): share for name, share in shares.items()}
        return found or dict.fromkeys(self.classes, 1.0)  # of which there is one at most

    def log_shares(self, batch: Batch, columns: int | None) -> tuple[list[Hashable], Floats]:
        """The classes, and log probabilities of shape (records, classes). `columns` is a count matrix's."""
        scorer = self.classifier._engine.scorer

        def scored(view: View, lookup: Lookup) -> tuple[list[Label], Floats]:
            settings = self.classifier._engine.options.scoring.over(view.model.settings)
            if columns and settings.likelihood in _TEXTBOOK and settings.unknown == "ignore":
                joint = _over_all_columns(view, lookup, columns)
            else:
                joint = view.score(lookup).joint
            return view.labels, log_softmax(joint * view.sharpness, axis=1)

        while (model := scorer.current()).trained:
            names, parts = zip(*scorer.each_step(batch, scored), strict=True)
            if all(later == names[0] for later in names):  # or else another process has changed the classes
                return list(map(self._labels.label, names[0])), np.concatenate(parts)
        return list(map(self._labels.label, model.labels)), np.zeros((len(batch), len(model.labels)))


def _over_all_columns(view: View, lookup: Lookup, columns: int) -> Floats:
    """A model's vocabulary is the words that it has seen. To scikit-learn, an empty column is a word too."""
    totals = msgspec.structs.replace(view.model.totals, vocabulary=max(columns, view.model.vocabulary))
    bayes = NaiveBayes(totals, view.bayes.variant, list(map(label_key, view.model.labels)))
    blocks = (evidence._replace(known=np.ones_like(evidence.known)) for _, evidence in lookup.blocks())
    sums = reduce(Sums.plus, map(bayes.sums, blocks))
    # Nor does it fall back on the prior for an empty row, in which Bernoulli's absent words still count.
    return bayes.score(sums._replace(known_words=np.maximum(sums.known_words, 1)), {}).joint


def _create(url: str, model: str, choices: Choices) -> None:
    """In one step, so that two folds of a cross-validation cannot both take the name."""
    with open_store(url, model) as store:
        store.check_writable()
        if not start_generation(store, new_meta(choices.over(Settings())), replace=False):
            raise StreamNBError(
                f"Model {model!r} exists in {store.url}, and fit would replace it. Add to it with "
                "partial_fit, name another model, or leave out `store` to work in memory."
            )
