"""Traffic that lasts for as long as a block of code does."""

import gc
import random
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Self

import msgspec
from kafka import KafkaConsumer

from stream_nb.model.state import read_model
from stream_nb.store import open_store
from tests.kafka.rig import Rig
from tests.services import wait_until
from tests.services.topics import send

_TICK_SECONDS = 0.02
_UNLABELLED = 25  # answers that always wait for their labels, so that some wait through any switch


class Load:
    """Each tick has a message to tag and a labelled text. Each answer is later labelled by its id alone.

    The labelled texts have no ids, so the ledger cannot hide one that is learned twice.
    """

    def __init__(
        self, rig: Rig, messages: str, answers: str, feedback: str, labels: list[str], name: str
    ) -> None:
        self.texts: dict[str, str] = {}  # of the messages, by id
        self.in_force: list[dict] = []  # a record for each that went to the feedback topic
        self._rig, self._labels, self._name, self._dice = rig, labels, name, random.Random(name)
        self._messages, self._answers, self._feedback = messages, answers, feedback
        self._times: list[int] = []  # at which the tagger sent each answer, in milliseconds
        self._waiting: deque[str] = deque()
        self._ending, self._thread = threading.Event(), ThreadPoolExecutor(1)
        with open_store(rig.store, rig.model) as store:
            self._version = read_model(store).version  # an answer from an earlier one may not await a label

    @property
    def longest_gap(self) -> float:
        """Seconds between one answer and the next."""
        return max(later - earlier for earlier, later in pairwise(sorted(self._times))) / 1000

    def until_more_is_labelled(self) -> None:
        """Until all the answers that wait now have their labels, and some later ones too."""
        enough = len(self._times) + 2 * _UNLABELLED
        wait_until(lambda: len(self._times) >= enough or self._running.done(), "answers", 180)

    def __enter__(self) -> Self:
        # Collecting this process's many records would stop the sending, and look like a tagger's pause.
        gc.freeze()
        self._running = self._thread.submit(self._run)
        try:
            self.until_more_is_labelled()
        except BaseException:
            self._ending.set()
            gc.unfreeze()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.set()
        self._thread.shutdown()
        gc.unfreeze()
        self._running.result()

    def _run(self) -> None:
        topics, sent = self._rig.topics, []
        with (
            topics.producer() as producer,
            KafkaConsumer(
                bootstrap_servers=topics.brokers, isolation_level="read_committed", fetch_max_wait_ms=20
            ) as consumer,
        ):
            consumer.assign(list(ends := topics.ends(self._answers)))
            for place, end in ends.items():
                consumer.seek(place, end)
            while not self._ending.is_set():
                self.texts[id_ := f"{self._name}-{len(self.texts)}"] = self._text()
                sent.append(send(producer, self._messages, {"id": id_, "text": self.texts[id_]}))
                sent.append(send(producer, self._feedback, self._labelled(self._text())))
                time.sleep(_TICK_SECONDS)
                self._hear(consumer)
                while len(self._waiting) > _UNLABELLED:
                    label = self._labelled(self.texts[id_ := self._waiting.popleft()])["label"]
                    sent.append(send(producer, self._feedback, {"id": id_, "label": label}))
            for future in sent:
                future.get(120)

    def _hear(self, consumer: KafkaConsumer) -> None:
        for messages in consumer.poll(1).values():
            for message in messages:
                if (answer := msgspec.json.decode(message.value))["id"] in self.texts:
                    self._times.append(message.timestamp)
                    self._waiting += [answer["id"]] * (answer["version"] >= self._version)

    def _text(self) -> str:
        return " ".join(f"w{self._dice.randrange(200)}" for _ in range(5))

    def _labelled(self, text: str) -> dict:
        self.in_force.append({"text": text, "label": self._dice.choice(self._labels)})
        return self.in_force[-1]
