"""The images and settings of docker-compose.yml, which the tests' own Redis and Kafka start from."""

from typing import Any

import yaml

from tests.services.programs import ROOT

# All that the tests change in Compose's broker: fewer partitions, less memory and shorter waits.
_KAFKA_FOR_TESTS = {
    "KAFKA_NUM_PARTITIONS": 1,
    "KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS": 1,
    "KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS": 1,
    "KAFKA_LOG_CLEANER_DEDUPE_BUFFER_SIZE": 8 * 2**20,
    "KAFKA_LOG_CLEANER_BACKOFF_MS": 500,
    "KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS": 1000,
    "KAFKA_TRANSACTION_ABORT_TIMED_OUT_TRANSACTION_CLEANUP_INTERVAL_MS": 1000,
    # A restarted broker may not register until its last session has run out.
    "KAFKA_BROKER_HEARTBEAT_INTERVAL_MS": 500,
    "KAFKA_BROKER_SESSION_TIMEOUT_MS": 4000,
}


def service(name: str) -> dict[str, Any]:
    return yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"][name]


def kafka_environment() -> dict[str, str]:
    """The KAFKA_ variables of every broker that tests use, in a container or not."""
    return {name: str(value) for name, value in (service("kafka")["environment"] | _KAFKA_FOR_TESTS).items()}
