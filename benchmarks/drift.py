"""False alarms and detection rates of the drift tests, beside two common alternatives.

    python -m benchmarks.drift

A model learns each training set and tags the test set. Streams are drawn from those messages at random, with
replacement, because the longest are longer than any test set. They run through the code that the workers use,
which looks five times a window.
"""

import functools
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import jensenshannon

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
WINDOWS = (200, 500, 5000)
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


def show_false_alarms(random, messages=2_000_000):
    print(f"False alarms in {messages:,} steady messages a row (reference of {REFERENCE:,})")
    print("data set         classes  window   class     oov   error  JS>=0.1   ADWIN")
    for name in SETS:
        rows = served(name)
        labels = sorted({row[0] for row in rows})
        stream = Pool(rows).draw(messages // 10, random)
        # One detector for each class and one for the OOV rate. It has no window, so one run serves all sizes.
        changes = adwin(oov_values(stream)) + [at for c in labels for at in adwin(class_values(stream, c))]
        for size in WINDOWS:
            began = false_alarms(Traffic, rows, size, messages, random)
            error = false_alarms(Feedback, verdicts(name), size, messages, random)["error"]
            ours = "".join(f"{count:8}" for count in (began["class_ratio"], began["oov"], error))
            print(
                f"{name:<16}{len(labels):>8}{size:>8,}{ours}{began['jensen_shannon']:9}{10 * len(changes):8}"
            )


def detection(before, after, signal, cause, values):
    return (
        caught(before, after, signal, cause),
        caught(before, after, signal, cause, looks=1),
        distance(before[:REFERENCE], after[-WINDOW:]) >= JENSEN_SHANNON,
        any(at >= len(before) for at in adwin(values(before + after))),
    )


def show_detection(random, trials=1000):
    def show(title, results):
        print(f"{title:<42}" + "".join(f"{rate:10.1%}" for rate in np.mean(results, axis=0)))

    print(f"\nShifts caught within {DEADLINE} messages, of {trials:,} a row (reference of {REFERENCE:,})")
    print(f"{'shift':<42}   workers  one look   JS>=0.1     ADWIN")
    for name in SETS:
        results = []
        for _ in range(trials):
            usual, changed, label = rising_class(name, random)
            values = functools.partial(class_values, label=label)
            results.append(detection(*shift(usual, changed, random), "class_ratio", f"+{label}", values))
        show(f"a class from 1% to 5%, {name}", results)
    pools = foreign_fifth()
    results = [detection(*shift(*pools, random), "oov", "rise", oov_values) for _ in range(trials)]
    show("a fifth from ag_news to sms_spam", results)
    print("JS sees predicted classes only, and its false alarms above count as catches here.")
    print("ADWIN is told which class or rate to watch.")


def show_spamassassin():
    print("\nspamassassin in time order (1,500 learned, the next 1,000 as reference)")
    print("from        labelled spam  predicted spam  reference  class ratio  score  oov     score")
    for window, report in spamassassin():
        classes, oov = report["class_ratio"], report["oov"]
        labelled = np.mean([record["label"] == "spam" for record in window])
        print(
            f"{window[0]['ts'][:10]}{labelled:15.1%}{classes['predicted'].get('spam', 0):16.1%}"
            f"{classes['reference']['spam']:11.1%}  {classes['state']:<11}{classes['score']:7.2f}"
            f"  {oov['state']:<6}{oov['score']:7.2f}"
        )


if __name__ == "__main__":
    show_false_alarms(np.random.default_rng(1))
    show_detection(np.random.default_rng(2))
    show_spamassassin()
