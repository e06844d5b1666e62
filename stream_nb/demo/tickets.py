"""The bundled tickets, a model that has learned them, and a stream drawn from them."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from itertools import count

import msgspec

from stream_nb.core.background import Background
from stream_nb.core.records import Record
from stream_nb.core.settings import Choices, ModelOptions
from stream_nb.engine.engine import Engine
from stream_nb.monitoring import DriftOptions
from stream_nb.store import open_store
from stream_nb.store.protocol import Store

WINDOW, BASELINE = 300, 1500
DRIFT_OPTIONS = DriftOptions(WINDOW, BASELINE)
TARGET_PRECISION, UNFAMILIAR = 0.95, 0.05
ROUTING = Choices.of({"target_precision": TARGET_PRECISION, "unfamiliar": UNFAMILIAR})

# Filed under the wrong class on purpose, so that an audit has something to find.
MISLABELLED = [
    Record("I was charged twice, please refund the payment", "delivery", "mislabelled-1"),
    Record("I forgot my password and cannot log in to my account", "billing", "mislabelled-2"),
    Record("快递显示已签收，但我没有收到包裹", "technical", "mislabelled-3"),
]
_TICK_SECONDS = 0.25
_PER_TICK = 15
_CALM_SECONDS = 8
_RISE_SECONDS = 6
_PEAK_SHARE = 0.5


def load(name: str) -> list[Record]:
    """`history`, `traffic` or `wave`; samples/README.md describes them."""
    return msgspec.json.Decoder(Record).decode_lines(
        (files(__package__) / f"samples/{name}.jsonl").read_bytes()
    )


@contextmanager
def trained_store(model: str) -> Iterator[Store]:
    """A model in memory, so that the demo can neither leave a file nor touch a user's model."""
    with open_store(None, model) as store:
        engine = Engine(store, ModelOptions(stored=Choices.of({"await_labels": "1h", "keep_text": True})))
        engine.learn(load("history"))
        engine.finish()
        yield store


def prepare_review(store: Store) -> None:
    """Gives each view of the page something to show: a target, a few wrong labels, and a candidate."""
    engine = Engine(store)
    # Beside the wrong labels, so few records could not show the tour's higher target to be met.
    engine.configure(ROUTING.but(Choices.of({"target_precision": 0.9})))
    engine.learn(MISLABELLED)
    engine.finish()
    engine.rebuild(Choices.of({"ngrams": 2}))


class Stream:
    """Unlabelled tickets drawn at random, the same ones on every run."""

    def __init__(self) -> None:
        self._random = random.Random(0)
        self._usual, self._wave = load("traffic"), load("wave")
        self._strike = [record for record in self._usual if record.label == "delivery"]

    def draw(self, count: int, wave_share: float = 0.0, strike_share: float = 0.0) -> list[Record]:
        """The wave is a topic that the model lacks. The strike brings more tickets of a class that it has."""
        shares = (1 - wave_share - strike_share, wave_share, strike_share)
        pools = self._random.choices((self._usual, self._wave, self._strike), shares, k=count)
        return [Record(self._random.choice(pool).text) for pool in pools]

    def baseline(self) -> list[Record]:
        """Enough usual traffic to fill the reference and the window."""
        return self.draw(WINDOW + BASELINE)


def wave_share(seconds: float) -> float:
    """
    >>> [wave_share(seconds) for seconds in (0, 8, 11, 600)]
    [0.0, 0.0, 0.25, 0.5]
    """
    return _PEAK_SHARE * min(max(seconds - _CALM_SECONDS, 0) / _RISE_SECONDS, 1)


@contextmanager
def feeding(tag: Callable[[list[Record]], object]) -> Iterator[None]:
    """Give `tag` a baseline at once, then a steady stream until the block ends."""
    stream, ticks, seen = Stream(), count(1), set[str | None]()

    def named(records: list[Record]) -> list[Record]:
        """Only a message with an id comes up for review. The stream repeats itself, so each gets one once."""
        for record in records:
            if record.text not in seen:
                seen.add(record.text)
                record.id = f"ticket-{len(seen)}"
        return records

    def feed() -> None:
        share = wave_share(next(ticks) * _TICK_SECONDS)
        tag(named(stream.draw(_PER_TICK, share, share / 2)))

    tag(named(stream.baseline()))
    with Background(feed, interval=_TICK_SECONDS, name="demo feed"):
        yield
