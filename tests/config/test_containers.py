"""The tests' own Redis and Kafka on a machine with Docker, tried against a stand-in for its engine."""

import hashlib
import json
import os
import re
from unittest import mock

import pytest
import redis

from tests.config.engine import Engine
from tests.config.stack import compose
from tests.services import containers, kafka_service, redis_service
from tests.services.kafka_broker import POM
from tests.services.topics import Topics

pytestmark = pytest.mark.slow


@pytest.fixture
def use_context(tmp_path, monkeypatch):
    """Makes a Docker context the current one, which is how Docker Desktop and Colima name their engine."""

    def use(host):
        folder = tmp_path / "contexts/meta" / hashlib.sha256(b"desktop").hexdigest()
        folder.mkdir(parents=True)
        context = {"Name": "desktop", "Metadata": {}, "Endpoints": {"docker": {"Host": host}}}
        (folder / "meta.json").write_text(json.dumps(context))
        (tmp_path / "config.json").write_text(json.dumps({"currentContext": "desktop"}))

    monkeypatch.setattr("testcontainers.core.utils.inside_container", lambda: False)
    monkeypatch.setattr("testcontainers.core.config.testcontainers_config.tc_properties", {})
    monkeypatch.setattr(containers, "docker_answers", containers.docker_answers.__wrapped__)
    kept = {name: value for name, value in os.environ.items() if not re.match("DOCKER_|TEST_SERVICES", name)}
    with mock.patch.dict(os.environ, kept | {"DOCKER_CONFIG": str(tmp_path)}, clear=True):
        yield use


@pytest.fixture
def engine(use_context):
    with Engine() as engine:
        use_context(f"unix://{engine.socket}")
        assert containers.engine_socket() == engine.socket
        yield engine
        assert not engine.running
        bindings = [container["HostConfig"]["PortBindings"].values() for container in engine.created]
        assert {place["HostIp"] for ports in bindings for places in ports for place in places} == {
            "127.0.0.1"
        }


def test_redis_runs_with_the_image_and_command_of_compose(engine):
    with redis_service() as url, redis.from_url(url) as client:
        assert client.ping()
    (container,) = engine.created
    assert [container["Image"], container["Cmd"]] == [compose()["redis"][key] for key in ("image", "command")]


def test_kafka_starts_and_carries_messages_with_the_settings_that_its_container_gets(engine):
    with kafka_service() as address, Topics(address) as topics:
        topic = topics.create()
        topics.send(topic, [{"id": 1}])
        assert topics.values(topic) == [{"id": 1}]
    (container,), service = engine.created, compose()["kafka"]
    assert container["Image"] == service["image"]
    assert f"<version>{service['image'].partition(':')[2]}</version>" in POM.read_text()
    given = dict(variable.split("=", 1) for variable in container["Env"])
    changed = {name for name, value in service["environment"].items() if given[name] != value}
    assert changed == {
        "KAFKA_ADVERTISED_LISTENERS",
        "KAFKA_NUM_PARTITIONS",
        "KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS",
    }


def test_an_engine_that_is_not_on_a_local_socket_is_not_used(use_context):
    use_context("ssh://engine.invalid")
    assert containers.engine_socket() is None
