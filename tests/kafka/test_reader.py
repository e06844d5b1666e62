"""The group member, driven by hand where a process would meet a case only by chance."""

from contextlib import closing

from kafka.errors import KafkaError

from stream_nb.core.services import TagSettings
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.tag import GroupReader
from stream_nb.store import open_store
from tests.services import wait_until


def test_a_leader_reads_on_after_a_new_partition_although_its_join_ends_between_two_polls(rig):
    topic = rig.topics.create(2)
    settings = TagSettings(topic=topic, group=topic, dead_letter=f"{topic}.dlq", output_topic=f"{topic}.out")
    with (
        closing(Cluster(rig.brokers, ["metadata_max_age_ms=200", "heartbeat_interval_ms=300"])) as cluster,
        open_store(rig.store, rig.model) as store,
    ):
        rig.train()
        with closing(GroupReader(cluster, settings, store)) as reader:
            reader.connect([])

            def poll_until_holding(count):
                wait_until(
                    lambda: reader.poll() and reader.positioned and len(reader.done) == count, timeout=30
                )

            def is_stable():
                return rig.topics.admin.describe_groups([topic])[topic]["group_state"] == "Stable"

            poll_until_holding(2)
            other = rig.start("tag", topic, "--group", topic)
            poll_until_holding(1)

            # The join has to wait out the frozen member's session, so it outlasts the poll that began it.
            other.process.freeze()
            rig.topics.admin.create_partitions({topic: 3})
            wait_until(lambda: reader.poll() and not reader.positioned, "the join to begin")
            wait_until(is_stable, "the join to end", ignoring=KafkaError)

            poll_until_holding(3)
