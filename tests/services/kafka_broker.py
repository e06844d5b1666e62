"""Apache Kafka in KRaft mode as a child process, run from its Maven artifacts."""

import base64
import shutil
import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from tests.services import compose, maven
from tests.services.certificates import Certificates
from tests.services.process import Process, free_port
from tests.services.programs import unavailable

POM = Path(__file__).with_name("pom.xml")
USER = "stream-nb"
GUEST = "guest"  # a second user with the same password, for PLAIN only
PASSWORD = "broker-s3cret"
READY = "Kafka Server started"  # in the log

_JAAS = "org.apache.kafka.common.security.{} required {};"


def format_broker(directory: Path, settings: Mapping[str, object], *options: str) -> list[object]:
    """Write a broker's settings and format its storage with `options`. Returns the command that starts it."""
    properties = directory / "server.properties"
    properties.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    java = [*maven.java(), "-cp", f"{maven.fetched(POM)}/*"]
    cluster = "A" + base64.urlsafe_b64encode(uuid.uuid4().bytes).decode()[1:22]
    with Process(
        [*java, "kafka.tools.StorageTool", "format", "-t", cluster, "-c", properties, *options]
    ) as tool:
        failed = tool.wait()
    if "UnsupportedClassVersionError" in tool.output:
        unavailable(f"Kafka needs Java 17 or later, and {java[0]} is older.")
    assert not failed, f"Kafka refused its settings: {tool.output[-2000:]}"
    return [*java, "kafka.Kafka", properties]


def settings_of(environment: Mapping[str, str]) -> dict[str, str]:
    """KAFKA_ variables as the broker settings that the image's entry point makes of them."""
    return {
        name.removeprefix("KAFKA_").lower().replace("_", "."): value for name, value in environment.items()
    }


class KafkaBroker:
    """One broker with Compose's settings and listeners of its own, started on entering, at `address`.

    With `tls`, `addresses` also has SSL (which wants a client certificate), SASL_PLAINTEXT and SASL_SSL.
    USER and PASSWORD log in with PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512; OAUTHBEARER takes unsigned tokens.
    """

    def __init__(self, *, tls: Certificates | None = None, settings: dict | None = None) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="kafka-"))
        protocols = ["PLAINTEXT", *(["SSL", "SASL_PLAINTEXT", "SASL_SSL"] if tls else [])]
        self.addresses = {protocol: f"127.0.0.1:{free_port()}" for protocol in protocols}
        self.address = self.addresses["PLAINTEXT"]
        controller = f"127.0.0.1:{free_port()}"
        listeners = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        self._settings = settings_of(compose.kafka_environment()) | {
            "log.dirs": self.directory / "data",
            "controller.quorum.voters": f"1@{controller}",
            "inter.broker.listener.name": "PLAINTEXT",
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": f"{listeners},CONTROLLER://{controller}",
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{p}:{p}" for p in protocols)]
            ),
            **(_security(tls) if tls else {}),
            **(settings or {}),
        }

    def start(self) -> None:
        """Start, or start again on the same ports with the same topics."""
        self.process = Process(self._command)
        self.process.wait_for_output(READY, timeout=180)

    def kill(self) -> None:
        self.process.kill()

    def restart(self) -> None:
        self.kill()
        self.start()

    def __enter__(self) -> Self:
        logins = [f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)]
        self._command = format_broker(self.directory, self._settings, *logins)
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
        "plain": _JAAS.format(
            "plain.PlainLoginModule", f'user_{USER}="{PASSWORD}" user_{GUEST}="{PASSWORD}"'
        ),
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
