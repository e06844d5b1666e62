"""Live accuracy and precision, from the labels on the random share of `suggest`."""

from collections.abc import Sequence
from typing import Any

from stream_nb.core.records import label_key
from stream_nb.model import random_sample
from stream_nb.model.random_sample import Judged
from stream_nb.model.state import read_model
from stream_nb.store.protocol import Store


def live_figures(store: Store) -> dict[str, Any]:
    """A share or interval is None until there is a label to work it out from."""
    judged, pending = random_sample.progress(store, read_model(store))
    ok = [one for one in judged if one.status == "ok"]
    (accuracy, interval), (precision, of_ok) = _share_right(judged), _share_right(ok)
    share = len(ok) / len(judged) if judged else None
    return {
        "judged": len(judged),
        "pending": pending,
        "accuracy": accuracy,
        "interval": interval,
        "ok": {"judged": len(ok), "precision": precision, "interval": of_ok, "share": share},
    }


def _share_right(judged: Sequence[Judged]) -> tuple[float | None, list[float] | None]:
    if not judged:
        return None, None
    from scipy.stats import binomtest

    right = sum(label_key(one.served) == label_key(one.actual) for one in judged)
    return right / len(judged), list(map(float, binomtest(right, len(judged)).proportion_ci(method="wilson")))
