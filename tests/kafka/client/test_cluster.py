"""Logins, ACLs, TLS, codecs and outages, against real brokers."""

import base64
import json
import re
import time
from pathlib import Path

import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)
from kafka.net.sasl.oauth import AbstractTokenProvider

from tests.kafka.rig import QUICK, TRAINING, Rig, batch_fit, jsonl, records
from tests.services import Certificates, KafkaBroker, free_port
from tests.services.kafka_broker import GUEST, PASSWORD, USER
from tests.services.topics import Topics

pytestmark = pytest.mark.long


class UnsignedTokens(AbstractTokenProvider):
    """What a broker's built-in OAUTHBEARER validator takes."""

    def token(self):
        parts = [{"alg": "none"}, {"sub": USER, "iat": time.time() - 60, "exp": time.time() + 600}]
        return "".join(
            base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") + "." for p in parts
        )


@pytest.fixture(scope="module")
def broker(certificates):
    """It denies GUEST whatever no ACL allows, and the other users nothing."""
    settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": f"User:ANONYMOUS;User:{USER}",
        "ssl.principal.mapping.rules": f"RULE:^.*$/{USER}/",
    }
    with KafkaBroker(tls=certificates, settings=settings) as started:
        yield started


@pytest.fixture
def own(cli, broker, redis_url, model_name):
    """A rig on this module's broker."""
    with Topics(broker.address) as topics:
        yield Rig(cli, topics, redis_url, model_name)


@pytest.fixture
def guest(own, broker):
    own.brokers = broker.addresses["SASL_PLAINTEXT"]
    return own


def flags(**options):
    return [f"--kafka-option={name}={value}" for name, value in options.items()]


def login(mechanism, password=PASSWORD, user=USER):
    return {"sasl_mechanism": mechanism, "sasl_plain_username": user, "sasl_plain_password": password}


AS_GUEST = flags(security_protocol="SASL_PLAINTEXT", **login("PLAIN", user=GUEST))


def allow(guest, operation, kind, name, pattern="LITERAL"):
    resource = ResourcePattern(ResourceType[kind], name, ACLResourcePatternType[pattern])
    acl = ACL(f"User:{GUEST}", "*", ACLOperation[operation], ACLPermissionType.ALLOW, resource)
    assert guest.topics.admin.create_acls([acl])["succeeded"]


def test_the_manuals_acls_are_enough_to_publish(guest):
    allow(guest, "WRITE", "TOPIC", guest.model)
    arguments = ("publish", "-", "--brokers", guest.brokers, "--topic", guest.model, *AS_GUEST)
    assert "Grant this client" in guest.cli.run(*arguments, input=jsonl(records(2)), code=1).stderr
    allow(guest, "CREATE", "TOPIC", guest.model)
    guest.cli.run(*arguments, input=jsonl(records(2)))
    assert guest.topics.values(guest.model) == records(2)


def test_the_manuals_acls_are_enough_for_both_workers(guest):
    topic = guest.topics.create()
    guest.topics.send(topic, [*records(4), b"malformed"])
    for output in (f"{topic}.dlq", f"{topic}.out"):
        guest.topics.create(name=output)
    allow(guest, "READ", "TOPIC", topic)
    allow(guest, "WRITE", "TOPIC", f"{topic}.dlq")
    assert "Grant this client" in guest.drain("learn", topic, "--group", "learners", *AS_GUEST, code=1)
    allow(guest, "READ", "GROUP", "learners")
    guest.drain("learn", topic, "--group", "learners", *AS_GUEST)
    assert guest.counts() == batch_fit(records(4))

    allow(guest, "WRITE", "TOPIC", f"{topic}.out")
    for group in ("taggers", "once"):
        allow(guest, "READ", "GROUP", group)
    guest.drain("tag", topic, "--group", "taggers", *AS_GUEST)
    once = ("--group", "once", "--exactly-once", *AS_GUEST)
    assert "Grant this client" in guest.drain("tag", topic, *once, code=1)
    allow(guest, "WRITE", "TRANSACTIONAL_ID", "once.", "PREFIXED")
    guest.drain("tag", topic, *once)
    assert len(guest.topics.read(f"{topic}.out")) == 10


def test_both_workers_over_tls_with_a_login_from_a_file(own, broker, certificates, tmp_path):
    topic = own.topics.create()
    own.topics.send(topic, [*records(4), b"malformed"])
    own.brokers = broker.addresses["SASL_SSL"]
    options = {"security.protocol": "SASL_SSL", "ssl.cafile": certificates.ca, **login("SCRAM-SHA-512")}
    (tmp_path / "kafka.txt").write_text("".join(f"{name}={value}\n" for name, value in options.items()))
    for role, more in [("learn", []), ("tag", ["--exactly-once"])]:
        arguments = [word for word in own.arguments(role, topic, *more) if word not in QUICK]
        env = {"STREAM_NB_KAFKA_OPTION_FILE": "kafka.txt"}
        done = own.cli.run(*arguments, "--until-idle", 0, "--log-level", "debug", env=env)
        assert PASSWORD not in done.stdout + done.stderr
    assert own.counts() == batch_fit(records(4))
    assert len(own.topics.read(f"{topic}.out")) == 5


@pytest.mark.parametrize("way", ["PLAIN", "SCRAM-SHA-256", "OAUTHBEARER", "client certificate"])
def test_each_way_of_logging_in(own, broker, certificates, way):
    options = {
        "OAUTHBEARER": {"sasl_mechanism": way, "sasl_oauth_token_provider": f"{__name__}:UnsignedTokens"},
        "client certificate": {
            "security_protocol": "SSL",
            "ssl_cafile": certificates.ca,
            "ssl_certfile": certificates.cert,
            "ssl_keyfile": certificates.key,
        },
    }.get(way, login(way))
    options = {"security_protocol": "SASL_PLAINTEXT", **options}
    where = ("--brokers", broker.addresses[options["security_protocol"]], "--topic", own.model)
    env = {"PYTHONPATH": str(Path(__file__).parents[3])} if way == "OAUTHBEARER" else None
    own.cli.run("publish", "-", *where, *flags(**options), input=jsonl(TRAINING), env=env)
    assert own.topics.values(own.model) == TRAINING


@pytest.mark.parametrize(("protocol", "way"), [("SASL_PLAINTEXT", "PLAIN"), ("SASL_SSL", "SCRAM-SHA-512")])
def test_a_wrong_password_stops_a_worker_and_is_never_shown(own, broker, certificates, protocol, way):
    own.brokers = broker.addresses[protocol]
    options = flags(security_protocol=protocol, bootstrap_timeout_ms=1500, **login(way, "hunter2"))
    options += flags(ssl_cafile=certificates.ca) if protocol == "SASL_SSL" else []
    log = own.cli.run(*own.arguments("learn", "any", *options, "--log-level", "debug"), code=1).stderr
    assert re.fullmatch(r"Error: Kafka refused: .*(password|credentials).*sasl_ .*", log.splitlines()[-1])
    assert "hunter2" not in log


def test_a_broker_certificate_from_another_authority_is_refused(own, broker, tmp_path):
    own.brokers = broker.addresses["SSL"]
    options = flags(security_protocol="SSL", ssl_cafile=Certificates(tmp_path).ca, bootstrap_timeout_ms=1500)
    assert "certificate verify failed" in own.drain("learn", "any", *options, code=1)


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_each_codec_is_written_and_read(rig, codec):
    # The record fits this topic only compressed.
    ours, record = rig.topics.create(max_message_bytes=5_000), {"text": "again " * 2_000, "label": "a"}
    where = ("--brokers", rig.brokers, "--topic", ours)
    rig.cli.run("publish", "-", *where, *flags(compression_type=codec), input=jsonl([record]))
    assert rig.topics.values(ours) == [record]

    # Here the broker compresses, in the framing of Java's clients.
    theirs = rig.topics.create(compression_type=codec)
    rig.topics.send(theirs, records(200))
    rig.drain("learn", theirs)
    assert rig.counts() == batch_fit(records(200))


def test_a_run_that_should_end_fails_in_one_line_on_a_missing_broker_or_topic(rig):
    (line,) = rig.drain("learn", "no-such-topic", code=1).splitlines()
    assert "no-such-topic does not exist" in line
    rig.brokers = f"127.0.0.1:{free_port()}"
    (line,) = rig.drain("learn", "any", *flags(bootstrap_timeout_ms=300), code=1).splitlines()
    assert f"Cannot reach Kafka at {rig.brokers}" in line


def test_workers_wait_out_a_missing_topic_and_a_broker_outage(own, broker):
    own.train()
    topic = own.model
    workers = [own.start(role, topic) for role in ("learn", "tag", "learn")]
    workers[0].until_not_ready("does not exist")
    own.topics.create(2, name=topic)
    own.topics.send(topic, records(50))
    own.until_documents(52, workers[0])
    workers[1].until_metric(50, "records_total", outcome="tagged")

    broker.kill()
    for worker in workers:
        worker.until_not_ready("Kafka")
    assert workers.pop().process.stop() == 0
    broker.start()
    own.topics.send(topic, records(50, start=50))
    own.until_documents(102, workers[0])
    workers[1].until_metric(100, "records_total", outcome="tagged")
    assert own.counts() == batch_fit([*TRAINING, *records(100)])
    assert len(own.topics.read(f"{topic}.out")) == 100
    for worker in workers:
        worker.until_ready()
        assert "Traceback" not in worker.process.output
