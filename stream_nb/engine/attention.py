"""Which models need a person: for drift, a broken promise or a long queue."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from stream_nb.core.errors import DamagedModel, UnknownModel
from stream_nb.core.progress import unwatched
from stream_nb.core.services import DriftOptions
from stream_nb.core.settings import Choices
from stream_nb.lifecycle.listing import waiting
from stream_nb.lifecycle.selection import Selection
from stream_nb.model.random_sample import live_figures
from stream_nb.model.state import read_model
from stream_nb.monitoring import Monitor
from stream_nb.store.protocol import Store

LONG_QUEUE = 500  # messages that wait for a label


def needing_attention(store: Store, names: Iterable[str]) -> list[dict[str, Any]]:
    found = ({"model": name, "reasons": list(_reasons(store.sibling(name)))} for name in names)
    return [one for one in found if one["reasons"]]


def _reasons(store: Store) -> Iterator[str]:
    try:
        settings, report = (
            read_model(store).settings,
            Monitor(store, "serve", DriftOptions(), Choices()).report(),
        )
        if any(report[signal]["state"] == "drift" for signal in ("class_ratio", "oov", "error")):
            yield "drift"
        if settings.await_labels and settings.target_precision and live_figures(store)["promise"] == "broken":
            yield "broken_promise"
        if settings.await_labels and any(
            islice(waiting(store, Selection(), unwatched), LONG_QUEUE - 1, None)
        ):
            yield "long_queue"
    except DamagedModel:
        yield "damaged"
    except UnknownModel:  # dropped meanwhile
        return
