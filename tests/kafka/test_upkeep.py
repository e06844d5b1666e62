"""Workers expire and tune beside their loops."""

import threading
from contextlib import closing

import pytest

from stream_nb.core.services import TagSettings, WorkerSettings
from stream_nb.kafka.client.cluster import Cluster
from stream_nb.kafka.learn import LearnWorker
from stream_nb.kafka.tag import TagWorker
from stream_nb.lifecycle.expiry import Expiry
from stream_nb.monitoring import DriftOptions, Monitoring
from stream_nb.store import open_store
from tests.kafka.rig import TRAINING, batch_fit, records
from tests.services import wait_until


def test_a_tagger_alone_expires_records(rig):
    worker = rig.start("tag", rig.topics.create())
    worker.until_not_ready("does not exist yet")
    rig.train(forget_after="3s")
    rig.until_documents(0, worker)


@pytest.mark.parametrize("role", ["learn", "tag"])
def test_a_worker_outlives_failing_upkeep(rig, role, monkeypatch, caplog):
    rig.train()
    topic, failures = rig.topics.create(), []

    def fail(expiry, *arguments, **keywords):
        if expiry.committer.store.model == rig.model:  # an earlier test's Classifier may have a thread
            failures.append(threading.current_thread().name)
        raise MemoryError("no room for upkeep")

    monkeypatch.setattr(Expiry, "expire", fail)
    names = {"topic": topic, "group": topic, "dead_letter": f"{topic}.dlq"}
    kind, settings = {
        "learn": (LearnWorker, WorkerSettings(**names)),
        "tag": (TagWorker, TagSettings(**names, output_topic=f"{topic}.out")),
    }[role]
    with (
        open_store(rig.store, rig.model) as store,
        Monitoring(role, DriftOptions()) as monitoring,
        closing(Cluster(rig.brokers)) as cluster,
    ):
        worker = kind(store, cluster, monitoring.watch(store), settings)
        thread = threading.Thread(target=worker.run)
        thread.start()
        try:
            wait_until(lambda: failures.count("upkeep") >= 3, "upkeep to fail and be tried again")
            rig.topics.send(topic, records(10))
            wait_until(lambda: sum(rig.topics.group_offsets(topic).values()) == 10, "the work to be done")
            assert worker.why_not_ready() is None
        finally:
            worker.stopping = True
            thread.join()
    assert caplog.text.count(f"Cannot expire or tune model {rig.model!r}") == 1
    assert rig.counts() == batch_fit(TRAINING + (records(10) if role == "learn" else []))
