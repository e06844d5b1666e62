"""Making, filling and reading topics with kafka-python alone, without the workers' code."""

import json
import uuid
from collections.abc import Iterable
from typing import Any, Self

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import KafkaError

from tests.services.process import wait_until


class Topics:
    def __init__(self, brokers: str) -> None:
        self.brokers = brokers
        self.admin = KafkaAdminClient(bootstrap_servers=brokers, reconnect_backoff_max_ms=500)

    def create(self, partitions: int = 1, name: str | None = None, **configs: object) -> str:
        """Keywords are topic settings, with _ for a dot."""
        name = name or f"t{uuid.uuid4().hex[:12]}"
        settings = {key.replace("_", "."): str(value) for key, value in configs.items()}
        self.admin.create_topics({name: {"num_partitions": partitions, "configs": settings}})
        wait_until(lambda: self.ends(name), f"topic {name}", ignoring=KafkaError)
        return name

    def delete(self, topic: str) -> None:
        self.admin.delete_topics([topic])
        wait_until(lambda: topic not in self.admin.list_topics(), f"topic {topic} to go")

    def ends(self, topic: str) -> dict[TopicPartition, int]:
        """Where each partition ends for a reader of committed messages."""
        (described,) = self.admin.describe_topics([topic])
        places = [TopicPartition(topic, part["partition_index"]) for part in described["partitions"]]
        found = self.admin.list_partition_offsets(dict.fromkeys(places, OffsetSpec.LATEST), "read_committed")
        return {place: answer.offset for place, answer in found.items()}

    def group_offsets(self, group: str) -> dict[TopicPartition, int]:
        return {place: at.offset for place, at in self.admin.list_group_offsets(group)[group].items()}

    def producer(self, **config: Any) -> KafkaProducer:
        defaults = {"max_request_size": 2**23, "metrics_enabled": False}
        return KafkaProducer(bootstrap_servers=self.brokers, **defaults | config)

    def send(self, topic: str, values: Iterable[Any], **how: Any) -> None:
        """A dict goes as JSON, keyed by its id; bytes and None go as they are. `how` goes to each `send`."""
        with self.producer(batch_size=2**18) as producer:
            for future in [send(producer, topic, value, **how) for value in values]:
                future.get(120)

    def read(self, topic: str) -> list[Any]:
        """All committed messages that the topic holds now, partition by partition."""
        ends = self.ends(topic)
        messages = []
        with KafkaConsumer(
            bootstrap_servers=self.brokers,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            max_poll_records=100_000,
            fetch_max_wait_ms=20,
        ) as consumer:
            consumer.assign(list(ends))

            def finished() -> bool:
                while fetched := consumer.poll(20):
                    messages.extend(message for part in fetched.values() for message in part)
                return all(consumer.position(place) >= end for place, end in ends.items())

            wait_until(finished, f"the end of {topic}")
        return sorted(messages, key=lambda message: (message.partition, message.offset))

    def values(self, topic: str) -> list[Any]:
        return [json.loads(message.value) for message in self.read(topic)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.admin.close()


def send(producer: KafkaProducer, topic: str, value: Any, **how: Any) -> Any:
    if isinstance(value, dict):
        how = {"key": str(value["id"]).encode() if "id" in value else None, **how}
        value = json.dumps(value).encode()
    return producer.send(topic, value, **how)
