import sys

import pytest
from kafka.errors import KafkaError

from tests import wide

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")]


def until_committed(rig, topic, count, worker):
    worker.process.wait_for(
        lambda: sum(rig.topics.group_offsets(topic).values()) == count, "the offsets", 120, KafkaError
    )


@pytest.mark.parametrize("top", [(), ("--top", 1)], ids=["every-class", "top-1"])
def test_a_backlog_and_a_text_of_very_many_words_are_tagged_in_under_a_gigabyte(rig, top):
    rig.train(wide.lessons(), likelihood="multinomial")
    topic = rig.topics.create()
    rig.topics.send(topic, [{"text": "hi there"}] * 10_000 + [{"text": wide.distinct_words()}])
    worker = rig.start("tag", topic, "--group", topic, *top)
    until_committed(rig, topic, 10_001, worker)
    assert wide.peak_bytes(worker.process) < wide.GIGABYTE
    assert sum(rig.topics.ends(f"{topic}.out").values()) == 10_001
    assert rig.dead_letters(topic) == []


@pytest.mark.parametrize("mode", [(), ("--exactly-once",)], ids=["at-least-once", "exactly-once"])
def test_each_step_commits_its_own_offsets_and_no_later_ones(rig, mode):
    rig.train(wide.lessons(), likelihood="multinomial")
    topic = rig.topics.create()
    rig.topics.create(name=f"{topic}.out", cleanup_policy="compact")
    keyed = [None if n == 3 else {"id": n, "text": "hi there"} for n in range(1_200)]
    rig.topics.send(topic, keyed, key=b"k")
    rig.topics.send(topic, [{"text": "no key, so its step is refused"}])
    assert "compacted" in rig.drain("tag", topic, "--group", topic, "--top", 1, *mode, code=1)
    assert list(rig.topics.group_offsets(topic).values()) == [1_000]
    tagged = [prediction["id"] for prediction in rig.topics.values(f"{topic}.out")]
    assert (tagged if mode else tagged[:999]) == [n for n in range(1_000) if n != 3]
