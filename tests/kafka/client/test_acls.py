"""The ACLs that docs/kafka.md lists are enough, on a broker that denies everything else."""

import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from tests.kafka.rig import Rig, batch_fit, jsonl, records
from tests.services import KafkaBroker
from tests.services.kafka_broker import PASSWORD, USER
from tests.services.topics import Topics

pytestmark = pytest.mark.long

LOGIN = [
    f"--kafka-option={option}"
    for option in (
        *("security_protocol=SASL_PLAINTEXT", "sasl_mechanism=PLAIN"),
        *(f"sasl_plain_username={USER}", f"sasl_plain_password={PASSWORD}"),
    )
]


@pytest.fixture(scope="module")
def broker(certificates):
    """Only the test itself, on the listener without a login, may do everything."""
    settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    with KafkaBroker(tls=certificates, settings=settings) as broker:
        yield broker


@pytest.fixture
def rig(cli, broker, redis_url, model_name):
    with Topics(broker.address) as topics:
        rig = Rig(cli, topics, redis_url, model_name)
        rig.brokers = broker.addresses["SASL_PLAINTEXT"]
        yield rig


def allow(rig, operation, kind, name, pattern="LITERAL"):
    resource = ResourcePattern(ResourceType[kind], name, ACLResourcePatternType[pattern])
    acl = ACL(f"User:{USER}", "*", ACLOperation[operation], ACLPermissionType.ALLOW, resource)
    assert rig.topics.admin.create_acls([acl])["succeeded"]


def test_publish(rig):
    allow(rig, "WRITE", "TOPIC", rig.model)
    arguments = ("publish", "-", "--brokers", rig.brokers, "--topic", rig.model, *LOGIN)
    assert "Grant this client" in rig.cli.run(*arguments, input=jsonl(records(2)), code=1).stderr
    allow(rig, "CREATE", "TOPIC", rig.model)
    rig.cli.run(*arguments, input=jsonl(records(2)))
    assert rig.topics.values(rig.model) == records(2)


def test_workers(rig):
    topic = rig.topics.create()
    rig.topics.send(topic, [*records(4), b"malformed"])
    for output in (f"{topic}.dlq", f"{topic}.out"):
        rig.topics.create(name=output)
    allow(rig, "READ", "TOPIC", topic)
    allow(rig, "WRITE", "TOPIC", f"{topic}.dlq")
    assert "Grant this client" in rig.drain("learn", topic, "--group", "learners", *LOGIN, code=1)
    allow(rig, "READ", "GROUP", "learners")
    rig.drain("learn", topic, "--group", "learners", *LOGIN)
    assert rig.counts() == batch_fit(records(4))

    allow(rig, "WRITE", "TOPIC", f"{topic}.out")
    for group in ("taggers", "once"):
        allow(rig, "READ", "GROUP", group)
    rig.drain("tag", topic, "--group", "taggers", *LOGIN)
    once = ("--group", "once", "--exactly-once", *LOGIN)
    assert "Grant this client" in rig.drain("tag", topic, *once, code=1)
    allow(rig, "WRITE", "TRANSACTIONAL_ID", "once.", "PREFIXED")
    rig.drain("tag", topic, *once)
    assert len(rig.topics.read(f"{topic}.out")) == 10
