from contextlib import closing

from stream_nb.kafka.client import producer
from stream_nb.kafka.client.cluster import Cluster


def test_a_long_send_delivers_each_message_once_and_in_order(rig, topics, monkeypatch):
    monkeypatch.setattr(producer, "_MOST_FUTURES", 50)
    topic, values = topics.create(1), [b"%d" % number for number in range(3000)]
    values[1234] = b" " * 2**21
    with closing(Cluster(rig.brokers)) as cluster, closing(producer.Producer(cluster)) as sender:
        sender.send(
            [(topic, None, one, [], 0) for one in values], lambda at: (topic, None, b"%d" % at, [], 0)
        )
    assert topics.values(topic) == list(range(3000))
