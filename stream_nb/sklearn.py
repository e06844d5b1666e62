"""An estimator for scikit-learn. Needs the extra `sklearn`."""

from collections.abc import Iterable, Mapping
from dataclasses import field, make_dataclass
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidSetting, import_extra
from stream_nb.core.options import given
from stream_nb.core.records import Record
from stream_nb.core.settings import FEATURE_OPTIONS, SCORING_OPTIONS, InputFields, Limits, Settings
from stream_nb.formats.frames import (
    CONTENT_NAMES,
    batches_of,
    cells_of,
    holds_numbers,
    is_column,
    is_frame,
    parts_of,
)
from stream_nb.formats.parsing import RecordParser
from stream_nb.maths.bayes.counts import Flags, Floats
from stream_nb.python.checks import raise_first
from stream_nb.python.classifier import Classifier
from stream_nb.python.estimators import (
    FIELD_OPTIONS,
    Adapted,
    Estimator,
    are_whole,
    check_options,
    whole_counts,
    whole_weights,
)

import_extra("sklearn", "sklearn", "stream_nb.sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils import multiclass, validation  # noqa: E402

__all__ = ["StreamNBClassifier"]


# scikit-learn finds an estimator's parameters in the signature of its constructor.
_PARAMETERS = (*SCORING_OPTIONS, *FEATURE_OPTIONS, *FIELD_OPTIONS)
_Parameters: Any = make_dataclass(
    "_Parameters",
    [
        ("store", str | None, None),
        ("model", str, "default"),
        *((name, Any, field(default=None, kw_only=True)) for name in (*_PARAMETERS, "options")),
    ],
    repr=False,
    eq=False,
)


class StreamNBClassifier(Estimator, _Parameters, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Online Naive Bayes on texts, record dicts, frames, or a matrix of counts or of measurements.

    The parameters are the scoring, feature and field options of `Classifier`, and None leaves one at its
    default. `options` is a dict of feedback or limit options, such as `{"max_classes": 5000}`. With
    `id_field`, a row that comes again is a duplicate or a correction. Without it, every row counts.

    `y` may be an indicator matrix, which turns `multi_label` on.

    The model is in memory unless `store` is given. There, `fit` only ever makes a new model, and
    `partial_fit` adds to one. Once fitted, `classifier_` is the `Classifier`.

    >>> estimator = StreamNBClassifier().fit(["card charged twice", "cannot log in"], ["billing", "account"])
    >>> estimator.predict(["charged twice"]).tolist(), estimator.classes_.tolist()
    (['billing'], ['account', 'billing'])
    """

    _measures = False  # whether it was fitted on a matrix of measurements, rather than of counts

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Starts afresh. A weight is a whole number up to 1,000, and counts its row that many times."""
        return self._learn(X, y, None, sample_weight, is_new=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Adds to the model. `classes` is optional, since a new label makes a new class at any time."""
        return self._learn(X, y, classes, sample_weight, is_new=False)

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row, of the type that `y` had. For an indicator matrix, another one."""
        classes, log_shares, chosen = self._scored(X)
        return np.asarray(classes[log_shares.argmax(axis=1)]) if chosen is None else chosen.astype(np.int64)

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
        tags.input_tags.categorical = True  # scikit-learn's only way to say that X holds whole numbers
        tags.classifier_tags.multi_label = True
        tags.classifier_tags.poor_score = True  # on scikit-learn's blobs, which are no counts
        return tags

    def _learn(self, X: Any, y: Any, classes: Any, weights: Any, is_new: bool) -> Self:
        """All arguments are checked before a model is made or changed."""
        is_first = is_new or not self.__sklearn_is_fitted__()
        own = {name: getattr(self, name) for name in _PARAMETERS if getattr(self, name) is not None}
        options = {**(self.options or {}), **own} if is_first else self._options
        check_options(options)
        if (indicator := _indicator_in(y)) is None:
            labels = (present := _labels_in(y)).tolist()
        else:
            present, labels = np.arange(indicator.shape[1]), [row.nonzero()[0].tolist() for row in indicator]
            options = {"multi_label": True, **options} if is_first else options
        if (indicator is not None) != bool(options.get("multi_label")):
            raise InvalidSetting(
                "With multi_label, y is a matrix of 0 and 1. Without it, y has one label a row."
            )
        # scikit-learn notes a matrix's shape on the estimator, so a stand-in takes that until all is well.
        shaped = BaseEstimator() if is_first else self
        batch, measures = self._batch_of(X, options, shaped, is_first)
        if len(batch) != len(labels):
            raise InvalidSetting(f"X has {len(batch)} rows, but y has {len(labels)}.")
        weights = None if weights is None else _weights_in(weights, len(batch))
        known = [present, *([] if classes is None else [np.asarray(classes)])]
        known += [] if is_first else [self._classes]
        multiclass.unique_labels(*known)  # refuses a mix of strings and numbers
        if is_first:
            self._adapted: Adapted = Adapted(self.store, self.model, options, is_new)
            self._options: dict[str, Any] = options
            self._measures = measures
            for name in ("n_features_in_", "feature_names_in_"):
                if hasattr(shaped, name):
                    setattr(self, name, getattr(shaped, name))
                elif hasattr(self, name):
                    delattr(self, name)
        self._classes: NDArray[Any] = np.unique(np.concatenate(known))
        self._adapted.learn(batch, labels, weights)
        return self

    def _scored(self, X: Any) -> tuple[NDArray[Any], Floats, Flags | None]:
        validation.check_is_fitted(self)
        batch, measures = self._batch_of(X, self._options, self, is_first=False)
        columns = None if measures else getattr(self, "n_features_in_", None)
        score = self._adapted.label_shares if self._options.get("multi_label") else self._adapted.log_shares
        learned, log_shares, *found = score(batch, columns)
        classes = self._with_others(learned)
        places = {label: place for place, label in enumerate(classes.tolist())}
        own, shape = [places[label] for label in learned], (len(batch), len(classes))
        ordered, chosen = np.full(shape, -np.inf), np.zeros(shape, bool)
        ordered[:, own], chosen[:, own] = log_shares, found[0] if found else False
        return classes, ordered, chosen if found else None

    def _batch_of(self, X: Any, options: dict[str, Any], shaped: Any, is_first: bool) -> tuple[Batch, bool]:
        """And whether X is a matrix of measurements. Of a record, only content and a named id are read."""
        fields = msgspec.structs.replace(self._fields(options, is_first), no_ids=not options.get("id_field"))
        names_columns = given(options, FIELD_OPTIONS) or fields.numeric_field or fields.categorical_field
        records = _records_in(X, bool(names_columns))
        if not is_first and (records is None) != (was_matrix := hasattr(shaped, "n_features_in_")):
            kind = "a matrix" if was_matrix else "texts or records"
            raise InvalidSetting(f"This estimator was fitted on {kind}, so X must be {kind} too.")
        if records is not None:
            return _batch_of_records(records, RecordParser(fields, Limits.of(options), feedback=False)), False
        if not fields.no_ids:
            raise InvalidSetting("A matrix has no ids. Give records or a frame, or leave out id_field.")
        matrix = validation.validate_data(shaped, X, reset=is_first, accept_sparse="csr")
        validation.check_non_negative(matrix, "StreamNBClassifier (input X)")
        rows = sparse.csr_array(matrix, dtype=float, copy=True)
        rows.sum_duplicates()
        # Whoever names a likelihood expects that textbook model of counts.
        may_measure = Settings.of(given(options, ["likelihood"])).likelihood == "auto"
        measures = (may_measure and _are_measurements(rows)) if is_first else self._measures
        return _batch_of_measurements(rows) if measures else _batch_of_counts(rows), measures

    def _fields(self, options: dict[str, Any], is_first: bool) -> InputFields:
        """With the names that a stored model has. Looking them up makes no model."""
        if not is_first:
            return self.classifier_._engine.fields
        if not self.store:
            return InputFields.of(options)
        with Classifier(self.store, self.model, **given(options, FIELD_OPTIONS)) as stored:
            return stored._engine.fields

    def _with_others(self, learned: list[Any]) -> NDArray[Any]:
        own = self._classes.tolist()
        if not (others := set(learned).difference(own)):
            return self._classes
        labels = sorted([*own, *others], key=lambda label: (isinstance(label, str), label))
        return np.array(labels, object if len(set(map(type, labels))) > 1 else None)


def _indicator_in(y: Any) -> Flags | None:
    """Column 7 is the label 7."""
    if not (sparse.issparse(y) or (y is not None and multiclass.is_multilabel(y))):
        return None
    matrix = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if not np.isin(matrix, (0, 1)).all():
        raise InvalidSetting("An indicator matrix holds only 0 and 1.")
    return np.asarray(matrix == 1)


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


def _records_in(samples: Any, has_field_options: bool) -> Any:
    """Its texts or records, as `tag_many` takes them. None if it is a matrix, or else nothing usable."""
    if sparse.issparse(samples):
        return None
    if is_frame(samples):
        if has_field_options or not hasattr(samples, "__len__"):
            return samples
        _, names, columns = next(parts_of(samples, len(samples) or 1))
        if all(map(holds_numbers, columns)):
            return None
        return columns[0] if len(names) == 1 and names[0] not in CONTENT_NAMES else samples
    if is_column(samples) or isinstance(samples, list | tuple):
        cells = samples if isinstance(samples, list | tuple) else cells_of(samples)
        if any(isinstance(cell, str | Mapping) for cell in cells):
            return cells
    if isinstance(samples, np.ndarray | list) and len(samples) and np.shape(samples[0]) == (1,):
        texts = [row[0] for row in samples]  # one column, as a ColumnTransformer passes it on
        return texts if isinstance(texts[0], str) else None
    is_array = isinstance(samples, list | tuple) or hasattr(samples, "__array__")
    return samples if isinstance(samples, Iterable) and not is_array else None


def _batch_of_records(records: Any, parser: RecordParser) -> Batch:
    batch = Batch.joined(batches_of(records, None, parser))
    if not batch:
        raise InvalidSetting("X has no rows.")
    raise_first(batch.untaggable())
    return batch


def _are_measurements(rows: Any) -> bool:
    """Fractions in most cells. The weights of words are fractions too, but most words are absent."""
    return not are_whole(rows.data).all() and 2 * rows.count_nonzero() > rows.shape[0] * rows.shape[1]


def _batch_of_measurements(rows: Any) -> Batch:
    names = [f"x{column}" for column in range(rows.shape[1])]
    return Batch.of([Record(numeric=dict(zip(names, row, strict=True))) for row in rows.toarray().tolist()])


def _batch_of_counts(rows: Any) -> Batch:
    """Column 7 is the token x7, as scikit-learn names it."""
    used, places = np.unique(rows.indices, return_inverse=True)
    tokens = np.array([f"x{column}" for column in used.tolist()], object)[places].tolist()
    counts, edges = whole_counts(rows.data).tolist(), rows.indptr.tolist()
    spans = map(slice, edges, edges[1:])
    return Batch.of([Record(counts=dict(zip(tokens[span], counts[span], strict=True))) for span in spans])
