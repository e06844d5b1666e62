"""The seven kinds of fault. Each starts some traffic, strikes, and says what it hit."""

import os
import random
from collections.abc import Callable

from kafka.errors import KafkaError

from tests.chaos.stage import Stage
from tests.services import wait_until

Feed = Callable[[], None]


def sigkill(stage: Stage, feed: Feed, dice: random.Random) -> str:
    name = stage.victim()
    feed()
    stage.until_commits(dice.randint(1, 5))
    stage.workers[name].process.kill()
    stage.start(name)
    return name


def frozen_worker(stage: Stage, feed: Feed, dice: random.Random) -> str:
    name = stage.victim()
    wait_until(lambda: stage.is_member(name), f"{name} to join", ignoring=KafkaError)
    feed()
    stage.until_commits(dice.randint(1, 5))
    stage.workers[name].process.freeze()
    wait_until(lambda: not stage.is_member(name), f"the session of {name} to end", ignoring=KafkaError)
    stage.workers[name].process.resume()
    return name


def lost_reply(stage: Stage, feed: Feed, dice: random.Random) -> str:
    relay = stage.redis.relays[stage.redis.primary]
    before = relay.lost
    # Only a commit names a sequence number.
    relay.lose_reply_to(b"sequence")
    feed()
    stage.until(lambda: relay.lost > before, "a reply to be lost")
    return ""


def redis_loses_writes(stage: Stage, feed: Feed, dice: random.Random) -> str:
    server = stage.redis.primary
    server.client.bgrewriteaof()
    rewriting = ("aof_rewrite_in_progress", "aof_rewrite_scheduled")
    wait_until(lambda: not any(map(server.client.info("persistence").get, rewriting)), "a fresh log")
    feed()
    stage.until_commits(5)
    before = stage.version()
    server.kill()
    log = max(server.directory.glob("appendonlydir/*.incr.aof"), key=lambda path: path.stat().st_mtime)
    size = log.stat().st_size
    os.truncate(log, kept := dice.randrange(size // 2))
    server.start()
    return f"cut {size - kept:,} bytes off its log, at version {before:,}"


def sentinel_failover(stage: Stage, feed: Feed, dice: random.Random) -> str:
    feed()
    stage.until_commits(dice.randint(1, 5))
    stage.redis.fail_over()
    return ""


def full_redis(stage: Stage, feed: Feed, dice: random.Random) -> str:
    client = stage.redis.primary.client
    client.config_set("maxmemory", client.info("memory")["used_memory"] // 2)
    feed()
    learners = [worker for name, worker in stage.workers.items() if name.startswith("learner")]
    stage.until(
        lambda: any("maxmemory" in worker.get("/readyz")[1] for worker in learners), "a learner to pause"
    )
    client.config_set("maxmemory", 0)
    return ""


def broker_restart(stage: Stage, feed: Feed, dice: random.Random) -> str:
    feed()
    stage.until_commits(dice.randint(1, 5))
    stage.broker.restart()
    return ""


KINDS = (
    sigkill,
    frozen_worker,
    lost_reply,
    redis_loses_writes,
    sentinel_failover,
    full_redis,
    broker_restart,
)
