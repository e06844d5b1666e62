"""Made-up messages of known difficulty."""

import random
from statistics import fmean

LABELS = ("red", "green", "blue")


def messages(count, name, clarity=0.45, labels=LABELS):
    """Each of six words is its class's own with the chance `clarity`, and otherwise any class's."""
    draw, records = random.Random(name), []
    for at in range(count):
        label = draw.choice(labels)
        owners = [label if draw.random() < clarity else draw.choice(LABELS) for _ in range(6)]
        text = " ".join(f"{owner}{draw.choice('abcdefghijkl')}" for owner in owners)
        records.append({"id": f"{name}-{at}", "text": text, "label": label})
    return records


def outcome(nb, records):
    """The precision of the `ok` answers, and their share."""
    pairs = zip(nb.tag_many([record["text"] for record in records]), records, strict=True)
    right = [answer.label == record["label"] for answer, record in pairs if answer.status == "ok"]
    return fmean(right) if right else None, len(right) / len(records)
