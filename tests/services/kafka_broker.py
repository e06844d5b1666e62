"""Apache Kafka in KRaft mode as a child process, run from its Maven artifacts."""

import base64
import hashlib
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path
from typing import Self

from tests.services.certificates import Certificates
from tests.services.process import Process, free_port
from tests.services.programs import CACHE, installing, program, unavailable

POM = Path(__file__).with_name("pom.xml")
USER = "stream-nb"
PASSWORD = "broker-s3cret"

_JAAS = "org.apache.kafka.common.security.{} required {};"
_ONE_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 8 * 2**20,
    # A restarted broker may not register until its last session has run out.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
}


def jars() -> Path:
    """The directory of the broker's jars, fetched on first use."""
    directory = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if directory.exists():
        return directory
    maven = program("mvn")
    path = f"{Path(program('java')).parent}{os.pathsep}{os.environ['PATH']}"
    with installing():
        if not directory.exists():
            partial = directory.with_suffix(".partial")
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
            done = subprocess.run(
                [
                    maven,
                    "-q",
                    "-B",
                    "-f",
                    POM,
                    goal,
                    "-DincludeScope=runtime",
                    f"-DoutputDirectory={partial}",
                ],
                capture_output=True,
                text=True,
                env={**os.environ, "PATH": path},
            )
            if done.returncode:
                unavailable(f"Maven could not fetch Kafka: {(done.stdout + done.stderr)[-1000:]}")
            partial.rename(directory)
    return directory


class KafkaBroker:
    """One broker, started on entering, at `address`.

    With `tls`, `addresses` also has SSL (which wants a client certificate), SASL_PLAINTEXT and SASL_SSL.
    USER and PASSWORD log in with PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512; OAUTHBEARER takes unsigned tokens.
    """

    def __init__(self, *, tls: Certificates | None = None) -> None:
        # The quick compiler and the serial collector halve the start-up time on a small machine.
        self._java = [program("java"), "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        self._java += ["-cp", f"{jars()}/*"]
        self.directory = Path(tempfile.mkdtemp(prefix="kafka-"))
        protocols = ["PLAINTEXT", *(["SSL", "SASL_PLAINTEXT", "SASL_SSL"] if tls else [])]
        self.addresses = {protocol: f"127.0.0.1:{free_port()}" for protocol in protocols}
        self.address = self.addresses["PLAINTEXT"]
        controller = f"127.0.0.1:{free_port()}"
        listeners = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        config = _ONE_NODE | {
            "log.dirs": self.directory / "data",
            "controller.quorum.bootstrap.servers": controller,
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": f"{listeners},CONTROLLER://{controller}",
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{p}:{p}" for p in protocols)]
            ),
            **(_security(tls) if tls else {}),
        }
        self._properties = self.directory / "server.properties"
        self._properties.write_text("".join(f"{name}={value}\n" for name, value in config.items()))

    def start(self) -> None:
        """Start, or start again on the same ports with the same topics."""
        self.process = Process([*self._java, "kafka.Kafka", self._properties])
        self.process.wait_for_output("Kafka Server started", timeout=180)

    def kill(self) -> None:
        self.process.kill()

    def restart(self) -> None:
        self.kill()
        self.start()

    def __enter__(self) -> Self:
        cluster = "A" + base64.urlsafe_b64encode(uuid.uuid4().bytes).decode()[1:22]
        command = [*self._java, "kafka.tools.StorageTool", "format", "--standalone"]
        command += ["-t", cluster, "-c", self._properties]
        for bits in (256, 512):
            command += ["--add-scram", f"SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]"]
        with Process(command) as formatter:
            if formatter.wait():
                unavailable(f"Kafka, which needs Java 17 or later, did not start: {formatter.output[-1000:]}")
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)


def _security(tls: Certificates) -> dict[str, object]:
    logins = {
        "plain": _JAAS.format("plain.PlainLoginModule", f'user_{USER}="{PASSWORD}"'),
        "scram-sha-256": _JAAS.format("scram.ScramLoginModule", ""),
        "scram-sha-512": _JAAS.format("scram.ScramLoginModule", ""),
        "oauthbearer": _JAAS.format(
            "oauthbearer.OAuthBearerLoginModule", 'unsecuredLoginStringClaim_sub="broker"'
        ),
    }
    return {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": tls.key_and_cert,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": tls.ca,
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": ",".join(logins).upper(),
        **{
            f"listener.name.{listener}.{mechanism}.sasl.jaas.config": login
            for listener in ("sasl_plaintext", "sasl_ssl")
            for mechanism, login in logins.items()
        },
    }
