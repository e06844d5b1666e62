"""An estimator for scikit-learn. Needs the extra `sklearn`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidSetting
from stream_nb.core.extras import import_extra
from stream_nb.core.settings import given
from stream_nb.formats.frames.cells import cells_of
from stream_nb.maths.bayes.counts import Floats
from stream_nb.python.classifier import Classifier
from stream_nb.python.estimators.arguments import HidesPassword, whole_weights
from stream_nb.python.estimators.model import CONTENT_OPTIONS, Adapted, parser_for
from stream_nb.python.estimators.samples import batch_of_counts, batch_of_records, records_in

import_extra("sklearn", "sklearn", "stream_nb.sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.exceptions import DataConversionWarning  # noqa: E402
from sklearn.utils import multiclass, validation  # noqa: E402

__all__ = ["StreamNBClassifier"]


@dataclass(repr=False, eq=False)
class StreamNBClassifier(HidesPassword, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Online Naive Bayes on texts, record dicts, frames, or a dense or sparse matrix of counts.

    The parameters are the options of `Classifier`, and None leaves one at its default. `options` is a dict
    of any other feature, feedback, scoring or limit options, such as `{"max_classes": 5000}`.

    The model is in memory unless `store` is given. There, `fit` only ever makes a new model, and
    `partial_fit` adds to one. Once fitted, `classifier_` is the `Classifier`.

    >>> estimator = StreamNBClassifier().fit(["card charged twice", "cannot log in"], ["billing", "account"])
    >>> estimator.predict(["charged twice"]).tolist(), estimator.classes_.tolist()
    (['billing'], ['account', 'billing'])
    """

    store: str | None = None
    model: str = "default"
    _: KW_ONLY
    likelihood: str | None = None
    weighting: str | None = None
    alpha: float | None = None
    prior: str | dict[Any, float] | None = None
    unknown: str | None = None
    calibrate: bool | None = None
    layer: str | None = None
    tokenizer: str | None = None
    ngrams: int | None = None
    stop_words: str | None = None
    stem: str | None = None
    html: bool | None = None
    embeddings: str | None = None
    field_pairs: bool | None = None
    text_field: str | list[str] | None = None
    numeric_field: str | list[str] | None = None
    categorical_field: str | list[str] | None = None
    options: dict[str, Any] | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Starts afresh. A weight is a whole number up to 1,000, and counts its row that many times."""
        return self._learn(X, y, None, sample_weight, is_new=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Adds to the model. `classes` is optional, since a new label makes a new class at any time."""
        return self._learn(X, y, classes, sample_weight, is_new=False)

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row, of the type that `y` had."""
        classes, log_shares = self._scored(X)
        return np.asarray(classes[log_shares.argmax(axis=1)])

    def predict_proba(self, X: Any) -> Floats:
        """Shape (rows, classes), in the order of `classes_`."""
        shares: Floats = np.exp(self._scored(X)[1])
        return shares

    def predict_log_proba(self, X: Any) -> Floats:
        """Finite even where a probability is too small for a float, except for a class without records."""
        return self._scored(X)[1]

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels so far, sorted. For a stored model, also those that it has from elsewhere."""
        validation.check_is_fitted(self)
        return self._with_others(self._adapted.classes)

    @property
    def classifier_(self) -> Classifier:
        validation.check_is_fitted(self)
        return self._adapted.classifier

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_adapted")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.input_tags.string = tags.input_tags.dict = True
        tags.classifier_tags.poor_score = True  # on scikit-learn's blobs, which are no counts
        return tags

    def _learn(self, X: Any, y: Any, classes: Any, weights: Any, is_new: bool) -> Self:
        """All arguments are checked before a model is made or changed."""
        is_first = is_new or not self.__sklearn_is_fitted__()
        own = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        options = {name: own[name] for name in own.keys() - {"store", "model", "options"}}
        options = {**(self.options or {}), **options} if is_first else self._options
        labels = _labels_in(y)
        # scikit-learn notes a matrix's shape on the estimator, so a stand-in takes that until all is well.
        shaped = BaseEstimator() if is_first else self
        batch = _batch_of(X, options, shaped, is_first)
        if len(batch) != len(labels):
            raise InvalidSetting(f"X has {len(batch)} rows, but y has {len(labels)}.")
        weights = None if weights is None else _weights_in(weights, len(batch))
        known = [labels, *([] if classes is None else [np.asarray(classes)])]
        known += [] if is_first else [self._classes]
        multiclass.unique_labels(*known)  # refuses a mix of strings and numbers
        if is_first:
            self._adapted: Adapted = Adapted(self.store, self.model, options, is_new)
            self._options: dict[str, Any] = options
            for name in ("n_features_in_", "feature_names_in_"):
                if hasattr(shaped, name):
                    setattr(self, name, getattr(shaped, name))
                elif hasattr(self, name):
                    delattr(self, name)
        self._classes: NDArray[Any] = np.unique(np.concatenate(known))
        self._adapted.learn(batch, labels.tolist(), weights)
        return self

    def _scored(self, X: Any) -> tuple[NDArray[Any], Floats]:
        validation.check_is_fitted(self)
        batch = _batch_of(X, self._options, self, is_first=False)
        learned, log_shares = self._adapted.log_shares(batch, getattr(self, "n_features_in_", None))
        classes = self._with_others(learned)
        places = {label: place for place, label in enumerate(classes.tolist())}
        ordered = np.full((len(batch), len(classes)), -np.inf)
        ordered[:, [places[label] for label in learned]] = log_shares
        return classes, ordered

    def _with_others(self, learned: list[Any]) -> NDArray[Any]:
        own = self._classes.tolist()
        if not (others := set(learned).difference(own)):
            return self._classes
        labels = sorted([*own, *others], key=lambda label: (isinstance(label, str), label))
        return np.array(labels, object if len(set(map(type, labels))) > 1 else None)


def _batch_of(X: Any, options: dict[str, Any], shaped: Any, is_first: bool) -> Batch:
    parser = parser_for(options)
    records = records_in(X, bool(given(options, CONTENT_OPTIONS)))
    if not is_first and (records is None) != (was_matrix := hasattr(shaped, "n_features_in_")):
        kind = "a matrix of counts" if was_matrix else "texts or records"
        raise InvalidSetting(f"This estimator was fitted on {kind}, so X must be {kind} too.")
    if records is not None:
        return batch_of_records(records, parser)
    matrix = validation.validate_data(shaped, X, reset=is_first, accept_sparse="csr")
    validation.check_non_negative(matrix, "StreamNBClassifier (input X)")
    return batch_of_counts(matrix, DataConversionWarning)


def _labels_in(y: Any) -> NDArray[Any]:
    if y is None:
        raise InvalidSetting("StreamNBClassifier requires y to be passed, but the target y is None.")
    # NumPy converts first, since scikit-learn would turn pandas' nullable integers and booleans into floats.
    labels: NDArray[Any] = validation.column_or_1d(np.asarray(y), warn=True)
    # In a list of strings, NumPy spells NaN as a string.
    cells = cells_of(np.array(y, object).ravel() if isinstance(y, list | tuple) else labels)
    if None in cells:
        raise InvalidSetting(f"y has a missing label or NaN, at index {cells.index(None)}.")
    validation.assert_all_finite(labels, input_name="y")
    multiclass.check_classification_targets(labels)
    return labels


def _weights_in(sample_weight: Any, rows: int) -> list[int]:
    weights = whole_weights("sample_weight", sample_weight)
    if weights.shape not in ((), (rows,)):
        raise InvalidSetting(f"sample_weight has the shape {weights.shape}, but X has {rows} rows.")
    if not weights.any():
        raise InvalidSetting("Every sample_weight is zero, so there is nothing to learn.")
    return list(np.broadcast_to(weights, rows).tolist())
