"""Online Naive Bayes text classification.

The names exported here are public, and so is `StreamNBClassifier` in `stream_nb.sklearn` and in
`stream_nb.river`. Every other name is private.
"""

from typing import TYPE_CHECKING

from stream_nb.core.errors import (
    InvalidRecord,
    InvalidSetting,
    NothingSelected,
    SettingsMismatch,
    StoreUnavailable,
    StreamNBError,
    UnknownModel,
)
from stream_nb.core.records import Prediction
from stream_nb.model.migrations.pickles import stand_in_for_moved_modules as _stand_in

__all__ = [
    "Classifier",
    "InvalidRecord",
    "InvalidSetting",
    "NothingSelected",
    "Prediction",
    "SettingsMismatch",
    "StoreUnavailable",
    "StreamNBError",
    "UnknownModel",
]

_stand_in()

if TYPE_CHECKING:
    from stream_nb.python.classifier import Classifier
else:

    def __getattr__(name: str) -> type:
        # Imported on first use, so that `stream-nb --help` does not wait for NumPy.
        if name != "Classifier":
            raise AttributeError(f"module 'stream_nb' has no attribute {name!r}")
        from stream_nb.python.classifier import Classifier

        return Classifier
