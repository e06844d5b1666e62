"""A classifier for River. Needs the extra `river`."""

from collections.abc import Hashable, Mapping
from typing import Any

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord, InvalidSetting, import_extra
from stream_nb.core.option_values import one_of, read_option
from stream_nb.core.options import given
from stream_nb.core.records import Record, taggable
from stream_nb.formats.frames import CONTENT_NAMES, object_of, plain
from stream_nb.python.classifier import Classifier
from stream_nb.python.estimators import (
    FIELD_OPTIONS,
    Adapted,
    Estimator,
    check_options,
    whole_counts,
    whole_weights,
)

import_extra("river", "river", "stream_nb.river")

from river import base  # noqa: E402

__all__ = ["StreamNBClassifier"]


class StreamNBClassifier(Estimator, base.Classifier):
    """Online Naive Bayes on texts, records, or River's dicts of features.

    In a dict of features, a string or a boolean is a category. By default an integer is a count, as
    `BagOfWords` gives it, and a float is a measurement. `numbers="counts"` or `"measurements"` takes all
    numbers for one of the two. A dict with a `text` is a record, and so is any dict if a field option is
    given: then only the named fields are read.

    `options` are the feature, feedback, scoring and limit options of `Classifier`, and `text_field`,
    `numeric_field`, `categorical_field` and `id_field`. The model is in memory unless `store` is given.

    >>> model = StreamNBClassifier()
    >>> model.learn_one("card charged twice", "billing")
    >>> model.learn_one("cannot log in", "account")
    >>> model.predict_one("charged twice")
    'billing'
    """

    _MODEL = "_opened"

    def __init__(
        self, store: str | None = None, model: str = "default", numbers: str = "auto", **options: Any
    ) -> None:
        check_options(options)
        if options.get("multi_label"):
            raise InvalidSetting(
                "A River classifier gives one class. For multi_label, use stream_nb.Classifier."
            )
        self.store, self.model, self.options = store, model, options
        self.numbers = read_option("numbers", one_of("auto", "counts", "measurements"), numbers)
        self._opened: Adapted | None = None  # on first use, since River makes many clones

    @property
    def classifier(self) -> Classifier:
        return self._adapted.classifier

    def learn_one(self, x: Any, y: Any, w: float = 1) -> None:
        """`w` is a whole number up to 1,000, and counts the example that many times."""
        if plain(y) is None:
            raise InvalidRecord("missing_label", "The record has no label.", "label")
        weights = None if w == 1 else whole_weights("w", [w]).tolist()
        try:
            self._adapted.learn(Batch.of([self._record(x)]), [y], weights)
        except InvalidRecord as error:
            if error.reason == "max_fields":
                error.add_note(
                    "If the numbers are the weights of words, give texts or BagOfWords' counts instead."
                )
            raise

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        """From the likeliest class down. Empty until something has been learned."""
        return self._adapted.shares_of(self._record(x))

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _adapted(self) -> Adapted:
        self._opened = self._opened or Adapted(self.store, self.model, self.options, is_new=False)
        return self._opened

    def _record(self, x: Any) -> Record:
        parser = self.classifier._engine.messages
        fields = parser.fields
        is_named = given(self.options, FIELD_OPTIONS) or fields.numeric_field or fields.categorical_field
        if isinstance(x, Mapping):
            x = plain(dict(x))
            x = x if is_named or _is_record(x) else self._from_features(x)
        if isinstance(record := taggable(parser.parse(object_of(x, fields))), InvalidRecord):
            raise record
        if not self.options.get("id_field"):
            record.id = None  # in River every example counts, even if it comes twice
        return record

    def _from_features(self, features: dict[Hashable, Any]) -> dict[str, Any]:
        counts, numeric, categorical = {}, {}, {}
        for name, value in sorted(((str(key), value) for key, value in features.items()), key=lambda p: p[0]):
            if isinstance(value, bool) or not isinstance(value, int | float):
                categorical[name] = value
            elif self.numbers == "counts" or (self.numbers == "auto" and type(value) is int and value >= 0):
                counts[name] = value
            else:
                numeric[name] = value
        whole = dict(zip(counts, whole_counts(list(counts.values())).tolist(), strict=True))
        return {"counts": whole, "numeric": numeric, "categorical": categorical}


def _is_record(x: dict[Any, Any]) -> bool:
    """A bag of words may hold the word "text" or "tokens" too, but with a number."""
    return isinstance(x.get("text"), str) or any(isinstance(x.get(n), list | dict) for n in CONTENT_NAMES)
