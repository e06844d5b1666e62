"""The workers on a Redis that is secured, sharded or unsafe. Sentinel is the chaos run's store."""

from tests.kafka.rig import batch_fit, records
from tests.services import RedisCluster, RedisServer

PASSWORD = "hunter2"


def learn_and_tag(rig):
    topic = rig.topics.create()
    rig.topics.send(topic, records(20))
    learner, tagger = (rig.start(role, topic, "--log-level", "debug") for role in ("learn", "tag"))
    rig.until_documents(20, learner)
    assert [prediction["label"] for prediction in rig.until_output(topic, 20, tagger)] == ["a", "b"] * 10
    assert rig.counts() == batch_fit(records(20))
    return learner, tagger


def test_both_workers_on_a_cluster(rig):
    with RedisCluster(password=PASSWORD) as cluster:
        rig.store = cluster.url
        learn_and_tag(rig)


def test_both_workers_over_tls_keep_the_password_to_themselves_through_an_outage(rig, certificates):
    with RedisServer(password=PASSWORD, tls=certificates) as server:
        rig.store = server.url
        workers = learn_and_tag(rig)
        server.kill()
        for worker in workers:
            worker.until_not_ready("Cannot reach Redis")
            assert PASSWORD not in worker.get("/readyz")[1] + worker.get("/metrics")[1]

        # Waiting does not mend a refused login.
        server.configure("requirepass another")
        server.client.connection_pool.connection_kwargs["password"] = "another"
        server.client.connection_pool.reset()
        server.start()
        for worker in workers:
            assert worker.process.wait() == 1
            assert "refused the login" in worker.process.output.splitlines()[-1]
            assert PASSWORD not in worker.process.output


def test_a_learner_stops_when_redis_may_evict_its_counts(rig, own_redis):
    topic = rig.topics.create()
    worker = rig.start("learn", topic)
    worker.until_ready()
    own_redis.client.config_set("maxmemory", "100mb", "maxmemory-policy", "allkeys-lru")
    rig.topics.send(topic, records(2))
    assert worker.process.wait() == 1
    assert "noeviction" in worker.process.output.splitlines()[-1]
    assert rig.counts() == batch_fit([])
