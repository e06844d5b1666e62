"""Tenants of very unequal sizes on one topic and a Redis Cluster, while learners and shards fail."""

import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack

from stream_nb.core.errors import StreamNBError
from stream_nb.lifecycle.tenants import models_in
from stream_nb.store import open_store
from stream_nb.store.protocol import REGISTER
from tests.chaos.feedback import Feedback
from tests.kafka.rig import Rig, batch_fit, stored_counts
from tests.services import Cli, KafkaBroker, RedisCluster, wait_until
from tests.services.forked import ForkServer
from tests.services.topics import Topics

_TOPIC = "feedback"


class Fleet:
    """Each fault is a method, which calls `feed` to have work in progress when it strikes."""

    def __init__(self, rig: Rig, cluster: RedisCluster, dice: random.Random) -> None:
        self._rig, self._cluster, self._dice = rig, cluster, dice
        self.learners, self._shards = [self._start(), self._start()], 0

    def kill_a_learner(self, feed: Callable[[], None]) -> None:
        self._at_work(feed)
        self.learners.pop(0).process.kill()
        self.learners.append(self._start())

    def freeze_a_learner(self, feed: Callable[[], None]) -> None:
        """For longer than its session, so it wakes with a batch that another has taken over."""
        self._at_work(feed)
        self.learners[0].process.freeze()
        time.sleep(6)
        self.learners[0].process.resume()

    def rebalance(self, feed: Callable[[], None]) -> None:
        self.learners.append(self._start())
        self._at_work(feed)
        assert self.learners.pop(0).process.stop() == 0

    def bring_a_shard_back_older(self, feed: Callable[[], None]) -> None:
        """Each in turn, so that the register's is one of them."""
        shard, self._shards = self._cluster.servers[self._shards % 3], self._shards + 1
        shard.client.save()
        changes = shard.client.info("persistence")["rdb_changes_since_last_save"]
        feed()
        wait_until(lambda: shard.client.info("persistence")["rdb_changes_since_last_save"] > changes + 300)
        time.sleep(self._dice.uniform(0, 3))
        shard.restart()
        wait_until(lambda: shard.client.cluster("INFO")["cluster_state"] == "ok", "the shard to rejoin")

    def _at_work(self, feed: Callable[[], None]) -> None:
        for learner in self.learners:
            learner.until_ready()
        feed()
        time.sleep(self._dice.uniform(0, 1))

    def _start(self):
        return self._rig.start("learn", _TOPIC, "--likelihood", "multinomial", "--memory-budget", 30)


KINDS = [Fleet.kill_a_learner, Fleet.freeze_a_learner, Fleet.rebalance, *[Fleet.bring_a_shard_back_older] * 3]


def run(tenants: int, records: int, faults: int, seed: int, say: Callable[[str], None] = print) -> None:
    dice, began = random.Random(seed), time.monotonic()
    dice.shuffle(plan := [KINDS[number % len(KINDS)] for number in range(faults)])
    owners = [*range(tenants)] * 2
    owners += dice.choices(
        range(tenants), [1 / rank for rank in range(1, tenants + 1)], k=records - len(owners)
    )
    dice.shuffle(owners)
    feedback = {tenant: Feedback(size, seed * tenants + tenant) for tenant, size in Counter(owners).items()}
    queues = {tenant: iter(own.messages) for tenant, own in feedback.items()}
    messages = [(tenant, next(queues[tenant])) for tenant in owners]
    messages = [one | {"workspace": tenant} if isinstance(one, dict) else one for tenant, one in messages]
    parts = (
        messages[at * records // (faults + 1) : (at + 1) * records // (faults + 1)]
        for at in range(faults + 1)
    )
    with ExitStack() as stack:
        broker, cluster = stack.enter_context(KafkaBroker()), stack.enter_context(RedisCluster())
        topics, cli = (
            stack.enter_context(Topics(broker.address)),
            stack.enter_context(Cli(launch=ForkServer().launch)),
        )
        topics.create(6, _TOPIC)
        fleet = Fleet(rig := Rig(cli, topics, cluster.url, "ws-{workspace}"), cluster, dice)

        def feed() -> None:
            topics.send(_TOPIC, next(parts))

        feed()
        for number, fault in enumerate(plan, 1):
            fault(fleet, feed)
            say(f"{time.monotonic() - began:5.0f} s  fault {number:2}  {fault.__name__}")
        _check(rig, fleet, {f"ws-{tenant}": own.in_force for tenant, own in feedback.items()}, records)
        malformed = {one for one in messages if isinstance(one, bytes)}
        assert {value for value, _ in rig.dead_letters(_TOPIC)} == malformed
    say(f"{records:,} records: each of {tenants:,} tenants equals its own batch fit, after {faults} faults.")


def _check(rig: Rig, fleet: Fleet, in_force: dict[str, list[dict]], sent: int) -> None:
    """The learners that went through the faults must get there by themselves, and stay there."""
    right = {name: batch_fit(own) for name, own in in_force.items() if own}
    with open_store(rig.store, REGISTER) as register:

        def marked() -> int:
            entries = (entry for some in register.scan("positions") for entry in some.items())
            return sum(
                int(offset) for name, offset in entries if name.startswith(b"route/") and offset.isdigit()
            )

        def wrong() -> list[str]:
            return [name for name in right if stored_counts(rig.store, name) != right[name]]

        fleet.learners[0].process.wait_for(
            lambda: marked() == sent and not wrong(), "every tenant's counts", 600, ignoring=StreamNBError
        )
        for learner in fleet.learners:
            assert learner.process.stop() == 0, learner.process.output[-4000:]
        assert wrong() == []
        assert set(models_in(register)) <= set(in_force)
