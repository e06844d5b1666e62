"""Reading what a topic holds now, once, outside any consumer group."""

import time
from collections.abc import Iterator
from contextlib import suppress

from kafka import KafkaConsumer, TopicPartition, errors

from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.client.errors import KafkaUnavailable
from stream_nb.kafka.client.messages import Incoming, Topic

_POLL_MS = 100
_PATIENCE_SECONDS = 30  # without any progress


def scan(cluster: Cluster, topic: Topic) -> Iterator[Incoming]:
    """The committed messages, one partition after another."""
    firsts = cluster.first_offsets(topic.name, topic.partitions)
    ends = cluster.end_offsets(topic.name, topic.partitions)
    fixed: dict[str, object] = {
        "group_id": None,
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        "isolation_level": "read_committed",
    }
    with cluster.translating():
        client = cluster.client(KafkaConsumer, fixed, fetch_max_wait_ms=_POLL_MS, max_poll_records=5000)
        try:
            for partition in topic.partitions:
                place, reached = TopicPartition(topic.name, partition), firsts[partition]
                client.assign([place])
                client.seek(place, reached)
                deadline = time.monotonic() + _PATIENCE_SECONDS
                while reached < ends[partition]:
                    if time.monotonic() > deadline:
                        raise KafkaUnavailable(f"Kafka has stopped sending topic {topic.name}. Try again.")
                    messages = client.poll(_POLL_MS).get(place, ())
                    yield from (message for message in messages if message.offset < ends[partition])
                    if (position := client.position(place, _POLL_MS) or reached) > reached:
                        reached, deadline = position, time.monotonic() + _PATIENCE_SECONDS
        finally:
            with suppress(errors.KafkaError):
                client.close(autocommit=False, timeout_ms=2_000)
