"""One run: stream, strike, and then check that nothing was lost or counted twice."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from stream_nb.lifecycle.verify import verify
from stream_nb.store import open_store
from tests.chaos.faults import KINDS
from tests.chaos.feedback import Feedback
from tests.chaos.stage import FEEDBACK, LEARNERS, MESSAGES, TAGGERS, Stage
from tests.kafka.rig import Rig, batch_fit
from tests.models import each_label
from tests.services import Cli, KafkaBroker, RedisSentinel
from tests.services.forked import ForkServer
from tests.services.relay import Relay
from tests.services.topics import Topics, send

# A burst is spread over this many steps, so that a fault meets work in progress.
_STEPS = 40


def run(
    records: int, faults: int, seed: int, multi_label: bool = False, say: Callable[[str], None] = print
) -> None:
    dice = random.Random(seed)
    dice.shuffle(plan := [KINDS[number % len(KINDS)] for number in range(faults)])
    feedback = Feedback(records, seed, multi_label)
    to_tag = [{"id": number, "text": feedback.text()} for number in range(records // 4)]
    began = time.monotonic()
    with (
        _stage(multi_label) as stage,
        stage.rig.topics.producer(delivery_timeout_ms=600_000, reconnect_backoff_max_ms=500) as producer,
    ):
        futures, feeders = [], []

        def publish(number: int) -> None:
            for step in range(_STEPS):
                for topic, values in ((FEEDBACK, feedback.messages), (MESSAGES, to_tag)):
                    part = _part(values, number * _STEPS + step, (faults + 1) * _STEPS)
                    futures.extend(send(producer, topic, value) for value in part)
                time.sleep(0.05)

        def feed() -> None:
            feeders.append(threading.Thread(target=publish, args=(len(feeders),), daemon=True))
            feeders[-1].start()

        feed()
        stage.until(lambda: all(w.get("/readyz")[0] == 200 for w in stage.workers.values()), "the workers")
        for number, fault in enumerate(plan, 1):
            feeders[-1].join()
            stage.redis.settle()
            detail = fault(stage, feed, dice)
            say(f"{time.monotonic() - began:5.0f} s  fault {number:2}  {fault.__name__}  {detail}".rstrip())
        feeders[-1].join()
        for future in futures:
            future.get(600)
        _check(stage, feedback, len(to_tag), multi_label, say)
    kinds = ", ".join(f"{count} {name}" for name, count in sorted(Counter(f.__name__ for f in plan).items()))
    say(f"Passed in {time.monotonic() - began:.0f} s with seed {seed}, under {faults} faults: {kinds}.")


def _part(values: Sequence, index: int, parts: int) -> Sequence:
    return values[len(values) * index // parts : len(values) * (index + 1) // parts]


@contextmanager
def _stage(multi_label: bool) -> Iterator[Stage]:
    with ExitStack() as stack:
        broker = stack.enter_context(KafkaBroker())
        redis = stack.enter_context(RedisSentinel(appendonly="yes", auto_aof_rewrite_percentage=0))
        topics = stack.enter_context(Topics(broker.address))
        topics.create(6, FEEDBACK)
        topics.create(2, MESSAGES)
        cli = stack.enter_context(Cli(launch=ForkServer().launch))
        address = stack.enter_context(Relay(redis.relays[redis.primary].port))
        stage = Stage(Rig(cli, topics, redis.url, "chaos"), broker, redis, address)
        stage.rig.cli.run(
            "create", "--store", redis.url, "--model", "chaos", *["--multi-label"] * multi_label
        )
        for name in (*LEARNERS, *TAGGERS):
            stage.start(name)
        yield stage


def _check(
    stage: Stage, feedback: Feedback, to_tag: int, multi_label: bool, say: Callable[[str], None]
) -> None:
    rig, topics, sent = stage.rig, stage.rig.topics, len(feedback.messages)
    loaded = [record for load in stage.loads for record in load.in_force]
    ids = {*range(to_tag), *(id_ for load in stage.loads for id_ in load.texts)}
    sent, to_tag = sent + len(loaded), len(ids)
    assert stage.until(lambda: sum(topics.ends(FEEDBACK).values()), "the broker") == sent
    stage.until(lambda: stage.offsets_in_store() == sent, "the learners to catch up")
    for name in TAGGERS:
        stage.until(lambda n=name: sum(topics.group_offsets(n).values()) == to_tag, f"{name} to catch up")
    stage.until(lambda: all(w.get("/readyz")[0] == 200 for w in stage.workers.values()), "the workers")
    for name, worker in stage.workers.items():
        assert worker.process.stop() == 0, f"{name}:\n{worker.process.output[-4000:]}"
    stage.workers.clear()

    in_force = feedback.in_force + stage.learned_directly + loaded
    expected, stored = batch_fit(each_label(in_force) if multi_label else in_force), rig.counts()
    for what, right, found in zip(("documents", "occurrences", "presences"), expected, stored, strict=True):
        assert found == right, f"{what}: {(right - found).total()} lost, {(found - right).total()} too many"
    with open_store(rig.store, rig.model) as store:
        assert verify(store) == []
    say(
        f"{sent:,} records, {feedback.corrections:,} corrections: all {len(stored[1]):,} counts equal "
        f"a batch fit on the {len(in_force):,} in force."
    )

    letters = [value for value, _ in rig.dead_letters(FEEDBACK)]
    malformed = {message for message in feedback.messages if isinstance(message, bytes)}
    assert set(letters) == malformed
    say(f"All {len(malformed):,} malformed are dead letters ({len(letters) - len(malformed)} repeats).")

    for name, options in TAGGERS.items():

        def complete(name: str = name) -> list[dict]:
            tagged = topics.values(name)
            return tagged if {prediction["id"] for prediction in tagged} == ids else []

        tagged = stage.until(complete, f"the output of {name} to be complete")
        assert all(prediction["label"] for prediction in tagged)
        assert len(tagged) == to_tag or "--exactly-once" not in options
        say(f"{name}: all {to_tag:,} messages came out ({len(tagged) - to_tag} repeats).")
