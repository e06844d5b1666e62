"""False alarms and detection rates of the drift tests, beside two common alternatives.

A model learns each training set and tags the test set. Streams are drawn from those messages at random, with
replacement, because the longest are longer than any test set. They run through the code that the workers use,
which looks five times a window.
"""

import functools
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import jensenshannon

from benchmarks.measure import table
from stream_nb.core.records import Record, label_text
from stream_nb.core.settings import Choices
from stream_nb.learning.learner import Learner
from stream_nb.model.creation import create_model
from stream_nb.monitoring import DriftOptions
from stream_nb.monitoring.drift_windows import Feedback, Traffic
from stream_nb.monitoring.observations import messages
from stream_nb.monitoring.replay import Replay
from stream_nb.scoring.scorer import Scorer
from stream_nb.store import open_store
from stream_nb.tuning.refit import Refitter
from tests.datasets import load

SETS = ("sms_spam", "ag_news", "thucnews_titles", "20news", "banking77")
REFERENCE = 5000
WINDOW, DEADLINE = 500, 1000
LOOKS = 5
JENSEN_SHANNON = 0.1


@dataclass
class Pool:
    """Rows to draw streams from, each with its chance."""

    rows: list
    chances: np.ndarray | None = None

    def draw(self, count, random):
        return [self.rows[index] for index in random.choice(len(self.rows), count, p=self.chances).tolist()]


def blend(usual, other, share):
    chances = [np.full(len(usual), (1 - share) / len(usual)), np.full(len(other), share / len(other))]
    return Pool(usual + other, np.concatenate(chances))


def trained(records):
    store = open_store(None, "drift")
    create_model(store, Choices.of({}))
    learner = Learner(store)
    learner.learn([Record(record["text"], record["label"]) for record in records])
    Refitter(store).tune()
    return Scorer(store)


def tag(scorer, records):
    return scorer.tag([Record(record["text"]) for record in records])


@functools.cache
def scorer_of(name):
    return trained(load(name, "train"))


@functools.cache
def served(name, model=None):
    """A test set as (predicted class, tokens, unknown tokens)."""
    return messages(tag(scorer_of(model or name), load(name, "test")))


def verdicts(name):
    pairs = zip(served(name), load(name, "test"), strict=True)
    return [(row[0], label_text(record["label"])) for row, record in pairs]


def started(kind, size, before):
    """A track whose reference and window are full."""
    track = kind(size=size, baseline=REFERENCE)
    track.refer(before[:REFERENCE])
    track.window = before[REFERENCE:]
    return track


def follow(track, rows, looks=LOOKS):
    """The alarms after each look."""
    step = track.size // looks
    for start in range(0, len(rows), step):
        track.add(rows[start : start + step], 0)
        yield track.alarms


def distance(reference, window):
    before, now = (Counter(row[0] for row in rows) for rows in (reference, window))
    labels = list({*before, *now})
    return jensenshannon([before[label] for label in labels], [now[label] for label in labels], base=2)


def false_alarms(kind, rows, size, messages, random):
    """How often an alarm begins in so many steady messages, and how often the fixed threshold is crossed.

    A new reference is drawn for every 100,000 of them.
    """
    pool, began = Pool(rows), Counter()
    for _ in range(messages // 100_000):
        before, steady = pool.draw(REFERENCE + size, random), pool.draw(100_000, random)
        track, earlier = started(kind, size, before), set()
        for look, alarms in enumerate(follow(track, steady)):
            is_far = not look % LOOKS and distance(before[:REFERENCE], track.window) >= JENSEN_SHANNON
            began.update([*alarms.keys() - earlier, *["jensen_shannon"] * bool(is_far)])
            earlier = set(alarms)
    return began


def rising_class(name, random):
    """Traffic in which one predicted class has 1%, traffic in which it has 5%, and that class."""
    rows = served(name)
    label = "spam" if name == "sms_spam" else str(random.choice(sorted({row[0] for row in rows})))
    rest, rare = [row for row in rows if row[0] != label], [row for row in rows if row[0] == label]
    return blend(rest, rare, 0.01), blend(rest, rare, 0.05), label


def foreign_fifth():
    return Pool(served("ag_news")), blend(served("ag_news"), served("sms_spam", "ag_news"), 0.2)


def shift(usual, changed, random):
    return usual.draw(REFERENCE + WINDOW, random), changed.draw(DEADLINE, random)


def caught(before, after, signal, cause, looks=LOOKS):
    track = started(Traffic, WINDOW, before)
    return any(signal in alarms and cause in alarms[signal].causes for alarms in follow(track, after, looks))


def adwin(values):
    """The positions at which River's ADWIN, with its defaults, reports a change."""
    from river.drift import ADWIN

    detector, found = ADWIN(), []
    for position, value in enumerate(values):
        detector.update(value)
        if detector.drift_detected:
            found.append(position)
    return found


def class_values(rows, label):
    return [float(row[0] == label) for row in rows]


def oov_values(rows):
    return [unknown / max(tokens, 1) for _, tokens, unknown in rows]


def spamassassin():
    """Learn the first 1,500 messages, take the next 1,000 as the reference, and test the rest in order."""
    records = load("spamassassin", "all")
    scorer = trained(records[:1500])
    replay = Replay([tag(scorer, records[1500:2500])], DriftOptions())
    for start in range(2500, len(records) - replay.size + 1, replay.size):
        window = records[start : start + replay.size]
        yield window, replay.test(tag(scorer, window))


def steady(name, random, messages=2_000_000):
    rows = served(name)
    began = false_alarms(Traffic, rows, WINDOW, messages, random)
    error = false_alarms(Feedback, verdicts(name), WINDOW, messages, random)["error"]
    return [f"`{name}`", began["class_ratio"], began["oov"], error, f"{began['jensen_shannon']:,}"]


def detection(before, after, signal, cause, values):
    return (
        caught(before, after, signal, cause),
        distance(before[:REFERENCE], after[-WINDOW:]) >= JENSEN_SHANNON,
        any(at >= len(before) for at in adwin(values(before + after))),
    )


def shifts(random, trials):
    for name in SETS:
        results = []
        for _ in range(trials):
            usual, changed, label = rising_class(name, random)
            values = functools.partial(class_values, label=label)
            results.append(detection(*shift(usual, changed, random), "class_ratio", f"+{label}", values))
        yield f"A class goes from 1% to 5%, `{name}`", results
    pools = foreign_fifth()
    results = [detection(*shift(*pools, random), "oov", "rise", oov_values) for _ in range(trials)]
    yield "A fifth of `ag_news` turns to `sms_spam`", results


def main(trials=300):
    random, header = (
        np.random.default_rng(1),
        ["Class ratio", "Unknown words", "Error rate", "Jensen-Shannon"],
    )
    rows = (steady(name, random) for name in SETS)
    table("False alarms in two million steady messages", ["Set", *header], rows)
    rows = (
        [title, *(f"{rate:.0%}" for rate in np.mean(found, 0))] for title, found in shifts(random, trials)
    )
    title = f"Shifts that are caught within {DEADLINE:,} messages, in {trials} trials"
    table(title, ["Shift", "stream_nb", "Jensen-Shannon", "ADWIN"], rows)
