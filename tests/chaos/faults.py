"""The kinds of fault. Each starts some traffic, strikes, and says what it hit."""

import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable

from kafka.errors import KafkaError

from tests.chaos.bulk import FROZEN
from tests.chaos.feedback import LABELS
from tests.chaos.stage import AT_ONE_ADDRESS, TAGGERS, Stage
from tests.chaos.switches import SWITCHES
from tests.services import Process, wait_until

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
    relay.lose_reply_to(b"\xa7touched")  # a MessagePack key that only a commit has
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
    stage.move_the_address()
    return ""


def failover_behind_one_address(stage: Stage, feed: Feed, dice: random.Random) -> str:
    """The old primary turns read-only and keeps its connections, and the address follows only later."""

    def all_answer(status: int) -> bool:
        return all(stage.workers[name].get("/readyz")[0] == status for name in AT_ONE_ADDRESS)

    feed()
    stage.until_commits(dice.randint(1, 5))
    stage.redis.demote()
    stage.until(lambda: all_answer(503), "the workers at the old address to pause")
    stage.move_the_address()
    stage.until(lambda: all_answer(200), "those workers to reconnect")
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


def forked_classifier(stage: Stage, feed: Feed, dice: random.Random) -> str:
    records = forked_records(len(stage.learned_directly), dice)
    feed()
    stage.until_commits(1)
    command = [sys.executable, "-m", "tests.chaos.forking", stage.rig.store, stage.rig.model]
    subprocess.run(command, input=json.dumps(records), text=True, check=True, timeout=180)
    _keep(stage, records)
    return f"{len(records)} records"


def forked_records(first: int, dice: random.Random) -> list[dict]:
    """A word has at most four digits, since the tokenizer turns a longer number into its shape."""
    return [
        {"text": f"w{dice.randrange(50)} forked{number % 10_000}", "label": dice.choice(LABELS)}
        | ({"id": f"forked{number}"} if number % 2 else {})
        for number in range(first, first + 200)
    ]


def frozen_turn(stage: Stage, feed: Feed, dice: random.Random) -> str:
    """A bulk load freezes while it merges rows. Small commits change those rows, and then it wakes."""
    before = len(stage.learned_directly)
    records = [
        {"text": " ".join(f"w{dice.randrange(3000)}" for _ in range(8)), "label": dice.choice(LABELS)}
        | ({"id": f"bulk{number}"} if number % 2 else {})
        for number in range(before, before + 6000)
    ]
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        json.dump(records, file)
        file.flush()
        command = [sys.executable, "-m", "tests.chaos.bulk", stage.rig.store, stage.rig.model, file.name]
        with Process(command) as load:
            load.wait_for_output(FROZEN)
            feed()
            stage.until_commits(3)
            load.resume()
            assert load.wait() == 0, load.output
    _keep(stage, records)
    return f"{len(records):,} records"


def _keep(stage: Stage, records: list[dict]) -> None:
    stage.learned_directly += records
    stage.until_replicated()


def lost_group_offsets(stage: Stage, feed: Feed, dice: random.Random) -> str:
    """Both taggers are stopped in mid-stream, for as long as it takes Kafka to forget their groups."""

    def progress(name: str) -> int:
        return sum(stage.rig.topics.group_offsets(name).values())

    stage.until(lambda: all(progress(name) == stage.messages_to_tag() for name in TAGGERS), "the taggers")
    before = stage.messages_to_tag()
    feed()
    stage.until(lambda: all(progress(name) > before for name in TAGGERS), "the taggers to be at work")
    for name in TAGGERS:
        assert stage.workers.pop(name).process.stop() == 0
        stage.rig.lose_offsets(name)
    for name in TAGGERS:
        stage.start(name)
    for name in TAGGERS:
        output = stage.workers[name].process
        stage.until(lambda p=output: "from the store's copy" in p.output, f"{name} to find its place")
        stage.workers[name].until_ready()
    return ""


KINDS = (
    sigkill,
    frozen_worker,
    lost_reply,
    redis_loses_writes,
    sentinel_failover,
    failover_behind_one_address,
    full_redis,
    broker_restart,
    forked_classifier,
    frozen_turn,
    lost_group_offsets,
    *SWITCHES,
)
