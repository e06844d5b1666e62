"""The servers and workers that the faults strike."""

import itertools
from collections.abc import Callable

from kafka.errors import KafkaError

from stream_nb.core.errors import StoreUnavailable, UnknownModel
from stream_nb.model.state import read_model
from stream_nb.store import open_store
from tests.kafka.load import Load
from tests.kafka.rig import Rig, Watched
from tests.services import KafkaBroker, RedisSentinel, wait_until
from tests.services.relay import Relay

FEEDBACK, MESSAGES = "feedback", "messages"
# With their batch sizes. After an outage, the first catches up in commits that are large enough to be merged.
LEARNERS = {"learner-large": 5000, "learner-small": 50, "learner-one-address": 200}
# Each has a group and an output topic of its own name.
TAGGERS = {"tagger": (), "tagger-exactly-once": ("--exactly-once",)}
# These do not ask the sentinel, and reach Redis as they would a managed one.
AT_ONE_ADDRESS = ("learner-one-address", "tagger")


class Stage:
    def __init__(self, rig: Rig, broker: KafkaBroker, redis: RedisSentinel, address: Relay) -> None:
        self.rig = rig
        self._address = address
        self._one_address = Rig(rig.cli, rig.topics, f"redis://127.0.0.1:{address.port}", rig.model)
        self.broker = broker
        self.redis = redis
        self.workers: dict[str, Watched] = {}
        self.learned_directly: list[dict] = []  # records that reached the model without Kafka
        self.loads: list[Load] = []  # traffic besides the run's own
        self._victims = itertools.cycle([*LEARNERS, *TAGGERS])

    def start(self, name: str) -> None:
        options = ["--kafka-option", f"client_id={name}", "--kafka-option", "transaction_timeout_ms=5000"]
        rig = self._one_address if name in AT_ONE_ADDRESS else self.rig
        if name in TAGGERS:
            options += ["--group", name, "--output-topic", name, *TAGGERS[name]]
            self.workers[name] = rig.start("tag", MESSAGES, *options)
        else:
            options += ["--group", "learners", "--batch-size", LEARNERS[name]]
            self.workers[name] = rig.start("learn", FEEDBACK, *options)

    def move_the_address(self) -> None:
        """Connections that are open stay where they are."""
        self._address.target = self.redis.relays[self.redis.primary].port

    def victim(self) -> str:
        return next(self._victims)

    def is_member(self, name: str) -> bool:
        group = name if name in TAGGERS else "learners"
        members = self.rig.topics.admin.describe_groups([group])[group]["members"]
        return any(member["client_id"] == name for member in members)

    def version(self) -> int:
        with open_store(self.rig.store, self.rig.model) as store:
            return read_model(store).version

    def messages_to_tag(self) -> int:
        return sum(self.rig.topics.ends(MESSAGES).values())

    def offsets_in_store(self) -> int:
        with open_store(self.rig.store, self.rig.model) as store:
            positions = {name: value for part in store.scan("positions") for name, value in part.items()}
        return sum(int(value) for value in positions.values() if value.isdigit())

    def until(self, condition: Callable[[], object], what: str) -> object:
        """Wait, but not for a worker that has ended: no fault here is a reason to."""

        def check() -> object:
            for name, worker in self.workers.items():
                assert worker.process.running, f"{name} ended:\n{worker.process.output[-4000:]}"
            return condition()

        try:
            return wait_until(check, what, 180, ignoring=(StoreUnavailable, UnknownModel, KafkaError))
        except TimeoutError as error:
            logs = [f"{name}:\n{worker.process.output[-1500:]}" for name, worker in self.workers.items()]
            raise TimeoutError("\n".join([str(error), *logs])) from None

    def until_replicated(self) -> None:
        """What no topic could replay must be on the replica before a failover may strike."""
        written = self.redis.primary.client.info("replication")["master_repl_offset"]
        replica = self.redis.replica.client
        self.until(lambda: replica.info("replication")["slave_repl_offset"] >= written, "the replica")

    def until_commits(self, count: int) -> None:
        """Wait until learning is under way."""
        start = self.until(self.version, "the store")
        self.until(lambda: self.version() >= start + count, f"{count} commit(s)")
