"""What the estimators for scikit-learn and River share. Nothing here imports either library."""

from collections.abc import Hashable, Mapping, Sequence
from functools import reduce
from itertools import count
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, log_softmax

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidSetting, StreamNBError, UnknownModel, WrongValue
from stream_nb.core.records import ByLabel, Item, Label, Record, label_set
from stream_nb.core.settings import LIMIT_OPTIONS, STORED_OPTIONS, Choices, ModelOptions, Settings
from stream_nb.formats.values import MAX_COUNT, MAX_WEIGHT, scalar
from stream_nb.maths.bayes.against_rest import AgainstRest
from stream_nb.maths.bayes.counts import Flags, Floats, Integers, Totals
from stream_nb.maths.bayes.naive_bayes import NaiveBayes, Sums
from stream_nb.maths.labels import log_odds
from stream_nb.model.creation import new_meta, start_generation
from stream_nb.model.meta import calibrates
from stream_nb.model.state import Model
from stream_nb.python.checks import Strict, refuse_others
from stream_nb.python.classifier import Classifier
from stream_nb.python.pickling import Address, sealed, unsealed
from stream_nb.scoring.label_view import LabelView
from stream_nb.scoring.lookup import Lookup
from stream_nb.scoring.view import View
from stream_nb.scoring.views import AnyView
from stream_nb.store import open_store

FIELD_OPTIONS = ("text_field", "numeric_field", "categorical_field", "id_field")
OPTIONS = (*STORED_OPTIONS, *LIMIT_OPTIONS, *FIELD_OPTIONS, "allow_reused_ids")

_TEXTBOOK = ("multinomial", "complement", "bernoulli")  # those that scikit-learn has too
_NOISE = 1e-9  # a float that is this close to a whole number stands for that number
_LONGEST = 120  # characters, so that a name with its number is within the usual limit on a label


class Estimator:
    """Prints and pickles without its store's password. A pickle names only public classes."""

    store: str | None
    _MODEL = "_adapted"  # the attribute that holds its `Adapted`

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, Address(value) if name == "store" and type(value) is str else value)

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | sealed(self.store)
        if adapted := state.get(self._MODEL):
            state[self._MODEL] = adapted.plain()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in state.items() if name != "sealed"})
        self.store = unsealed(state)
        if isinstance(plain := state.get(self._MODEL), tuple):
            setattr(self, self._MODEL, Adapted.of(*plain))


class Adapted:
    """With `is_new`, it raises if the store has a model of that name, and leaves that one as it is."""

    def __init__(self, store: str | None, model: str, options: Mapping[str, Any], is_new: bool) -> None:
        self._labels, options = Labels(), dict(options)
        for name in ("prior", "min_confidence", "max_false_positives"):
            if isinstance(shares := options.get(name), Mapping):
                options[name] = {self._labels.name(label): share for label, share in shares.items()}
        if store and is_new:
            _create(store, model, Choices.of(options))
        self.classifier = Classifier(store, model, **options)

    def plain(self) -> tuple[Classifier, dict[Hashable, Label]]:
        return self.classifier, self._labels.names()

    @classmethod
    def of(cls, classifier: Classifier, names: dict[Hashable, Label]) -> "Adapted":
        """Takes what `plain` gives."""
        adapted = cls.__new__(cls)
        adapted.classifier, adapted._labels = classifier, Labels(names)
        return adapted

    def learn(self, batch: Batch, labels: Sequence[Any], weights: Sequence[int] | None = None) -> None:
        """Gives the batch its labels, or lists of them, and weights. A weight of 0 leaves its record out."""
        name = self._labels.name
        batch.labels = [label_set(map(name, one)) if type(one) is list else name(one) for one in labels]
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
            shares = self.classifier._engine.tag_one(item).probabilities
        except UnknownModel:
            return {}
        found = {self._labels.label(name): share for name, share in shares.items()}
        return found or dict.fromkeys(self.classes, 1.0)  # of which there is one at most

    def log_shares(self, batch: Batch, columns: int | None) -> tuple[list[Hashable], Floats]:
        """The classes, and log probabilities of shape (records, classes). `columns` is a count matrix's."""
        engine = self.classifier._engine

        def scored(view: AnyView, lookup: Lookup) -> tuple[list[Label], Floats]:
            assert isinstance(view, View)
            if columns and view.settings.likelihood in _TEXTBOOK and view.settings.unknown == "ignore":
                logits = _over_all_columns(view, lookup, columns) * view.sharpness
            else:
                logits = view.score(lookup).logits
            return view.labels, log_softmax(logits, axis=1)

        if not (model := engine.current()).trained:
            return list(map(self._labels.label, model.labels)), np.zeros((len(batch), len(model.labels)))
        names, parts = zip(*engine.scorer.each_step(batch, scored), strict=True)
        return list(map(self._labels.label, names[0])), np.concatenate(parts)

    def label_shares(self, batch: Batch, columns: int | None) -> tuple[list[Hashable], Floats, Flags]:
        """`log_shares` under --multi-label, and whether each label is chosen."""
        engine = self.classifier._engine

        def scored(view: AnyView, lookup: Lookup) -> tuple[list[Label], Floats, Flags]:
            assert isinstance(view, LabelView)
            if columns and view.settings.likelihood in _TEXTBOOK and not calibrates(view.settings):
                logits = _labels_over_all_columns(view, lookup, columns)
            else:
                logits = view.score(lookup).logits
            return view.labels, log_expit(logits), expit(logits) >= view.decider.bars_from(view.threshold)

        if not (model := engine.current()).trained:  # every record has each label
            shape = len(batch), len(model.labels)
            return list(map(self._labels.label, model.labels)), np.zeros(shape), np.ones(shape, bool)
        names, shares, chosen = zip(*engine.scorer.each_step(batch, scored), strict=True)
        return list(map(self._labels.label, names[0])), np.concatenate(shares), np.concatenate(chosen)


class Labels:
    """A label is its own name where it can be, so that the model is of use outside the estimator, too.

    A model would take "Spam" and "spam" for one class, so the later of the two gets a number.

    >>> labels = Labels()
    >>> [labels.name(label) for label in ("Spam", "spam", 2.0, 0.5, "2")]
    ['Spam', 'spam #2', 2, '0.5', '2 #2']
    >>> labels.label("spam #2"), labels.label(2), labels.label("learned elsewhere")
    ('spam', 2.0, 'learned elsewhere')
    """

    def __init__(self, names: Mapping[Hashable, Label] | None = None) -> None:
        self._names = dict(names or {})
        self._labels: ByLabel[Hashable] = ByLabel()
        for label, name in self._names.items():
            self._labels.add(name, label)

    def names(self) -> dict[Hashable, Label]:
        return self._names

    def name(self, label: Hashable) -> Label:
        if label not in self._names:
            name = first = _spelled(label)
            numbers = count(2)
            while name in self._labels:
                name = f"{first} #{next(numbers)}"
            self._names[label] = name
            self._labels.add(name, label)
        return self._names[label]

    def label(self, name: Label) -> Hashable:
        return self._labels.get(name) if name in self._labels else name


def _spelled(label: Hashable) -> Label:
    value = scalar(label)
    if type(value) is bool or (type(value) is int and abs(value) < 2**63):
        return value
    return str(value).encode(errors="replace").decode().strip()[:_LONGEST].strip() or "(blank)"


def check_options(options: Mapping[str, Any]) -> None:
    refuse_others(options, OPTIONS)
    ModelOptions.of(options, stored=STORED_OPTIONS)


def are_whole(values: Floats) -> NDArray[np.bool_]:
    return np.abs(values - values.round()) <= _NOISE


def whole_counts(numbers: Any) -> Integers:
    """A model holds whole counts. Rounding would leave of a TF-IDF weight only that its word is present."""
    values = np.asarray(numbers, float)
    is_wrong = ~((values >= 0) & (values <= MAX_COUNT) & are_whole(values))
    if is_wrong.any():
        raise InvalidSetting(
            f"A count is a whole number from 0 to {MAX_COUNT:,}, not {values[is_wrong][0]:g}. In place of "
            'TF-IDF values, give texts or raw counts, with weighting="tfidf" if you wish. Name measurements '
            "in numeric_field."
        )
    return values.round().astype(np.int64)


def whole_weights(name: str, weights: Any) -> Integers:
    """
    >>> whole_weights("w", [2.0, 0.5])
    Traceback (most recent call last):
    stream_nb.core.errors.WrongValue: w takes whole numbers from 0 to 1,000, not 0.5.
    """
    values = np.asarray(weights, float)
    is_wrong = ~((values >= 0) & (values <= MAX_WEIGHT) & (values == np.round(values)))
    if is_wrong.any():
        raise WrongValue(name, f"whole numbers from 0 to {MAX_WEIGHT:,}, not {values[is_wrong][0]:g}")
    return values.astype(np.int64)


def _over_all_columns(view: View, lookup: Lookup, columns: int) -> Floats:
    keys = view.model.lineup.keys
    return _joint(NaiveBayes(_widened(view.model, columns), view.bayes.variant, keys), lookup)


def _labels_over_all_columns(view: LabelView, lookup: Lookup, columns: int) -> Floats:
    model = view.model
    joint = _joint(AgainstRest(_widened(model, columns), view.bayes.variant, lookup.rests), lookup)
    return joint + log_odds(model.class_totals.documents, model.weight, 0)


def _widened(model: Model, columns: int) -> Totals:
    """A model's vocabulary is the words that it has seen. To scikit-learn, an empty column is a word too."""
    return msgspec.structs.replace(model.totals, vocabulary=max(columns, model.vocabulary))


def _joint(bayes: NaiveBayes | AgainstRest, lookup: Lookup) -> Floats:
    blocks = (evidence._replace(known=np.ones_like(evidence.known)) for _, evidence in lookup.blocks())
    sums = reduce(Sums.plus, map(bayes.sums, blocks))
    # scikit-learn does not fall back on the prior for an empty row, in which Bernoulli's absent words count.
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
