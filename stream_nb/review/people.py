"""`people`: how many labels each person has given, and how many of those others have corrected."""

from collections import Counter
from typing import Any

from stream_nb.core.records import BY, label_key
from stream_nb.lifecycle import reading
from stream_nb.lifecycle.selection import Selection
from stream_nb.store.protocol import Store


def people(store: Store) -> list[dict[str, Any]]:
    """The busiest first. A person counts once for each record, with their latest label that stands."""
    labels, corrected = Counter[str](), Counter[str]()
    for step in reading.steps(store, Selection()):
        for _, history in step.histories():
            standing = [one for one in history.labellings if one.label is not None and not one.reverted]
            latest = {one.meta[BY]: one for one in reversed(standing) if one.meta and BY in one.meta}
            labels.update(latest.keys())
            in_force = (own := history.learned) and own.label is not None and label_key(own.label)
            for name, one in latest.items():
                corrected[name] += bool(own) and one.label is not None and label_key(one.label) != in_force
    return [
        {"name": name, "labels": count, "corrected": corrected[name]} for name, count in labels.most_common()
    ]
