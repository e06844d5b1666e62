"""A refit changes the answers, which is no drift. A change in the traffic still is."""

import random

import pytest

from tests.models import connect, store
from tests.monitoring.rig import Rig

__all__ = ["connect", "store"]


def messages(count, seed, share=0.3):
    """Bayes calls them all 'stay', since the classes differ only in the order of their words."""
    rng = random.Random(seed)
    kinds = rng.choices([("go not stay", "go"), ("stay not go", "stay")], [share, 1 - share], k=count)
    return [{"text": f"{text} w{rng.randrange(5)}", "label": label} for text, label in kinds]


def serve(rigs, records):
    """The state of the class alarm after each hundred."""
    states = []
    for start in range(0, len(records), 100):
        rig = rigs[start // 100 % len(rigs)]
        rig.tag([f"{record['text']} today" for record in records[start : start + 100]])  # so none was taught
        states.append(rig.monitor.report()["class_ratio"]["state"])
    return states


@pytest.mark.parametrize("processes", [1, 2])
def test_a_refit_alone_raises_no_alarm_and_hides_no_later_one(connect, store, processes):
    nb = connect(layer="auto")
    nb.configure(layer="off")
    nb.learn_many(messages(400, 0))
    rigs = [Rig(store, drift_window=200) for _ in range(processes)]
    assert serve(rigs, messages(2400, 1))[-1] == "stable"
    assert rigs[0].monitor.report()["class_ratio"]["reference"] == {"stay": 1}

    nb.configure(layer="auto")
    assert "drift" not in serve(rigs, messages(1000, 2))
    assert rigs[0].monitor.report()["class_ratio"]["reference"]["go"] == pytest.approx(0.3, abs=0.04)
    assert serve(rigs, messages(300, 3, share=0.6))[-1] == "drift"

    nb.learn_many(messages(400, 4))
    assert set(serve(rigs, messages(300, 5, share=0.6))) == {"drift"}
