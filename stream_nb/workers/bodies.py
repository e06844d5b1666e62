"""Predictions as the values of output messages."""

from collections.abc import Sequence

import msgspec

from stream_nb.errors import InvalidRecord
from stream_nb.records import Prediction


class _Encodable(Prediction, omit_defaults=True):
    """Encodes as `to_dict` does, without the dictionaries in between."""


def bodies(
    predictions: Sequence[Prediction], top: int | None, inputs: Sequence[object] | None
) -> list[bytes]:
    """Each prediction as JSON, with at most `top` probabilities, and with its entry in `inputs` if given."""
    encode, astuple = msgspec.json.encode, msgspec.structs.astuple
    if top is None and inputs is None:
        try:
            return [encode(_Encodable(*astuple(prediction))) for prediction in predictions]
        except TypeError:
            pass  # A boolean label cannot be a key as it is.
    objects = [prediction.to_dict(top) for prediction in predictions]
    if inputs is not None:
        for obj, given in zip(objects, inputs, strict=True):
            obj["input"] = None if isinstance(given, InvalidRecord) else given
    return list(map(encode, objects))
