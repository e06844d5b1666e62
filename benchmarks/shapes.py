"""CPU time for one awkward record at the size limit, over that for one a quarter as large.

About 4 means linear time, and 16 quadratic. Much less means that fixed costs, or an early refusal, dominate.
"""

import gc
import tempfile
import time
from itertools import count

from benchmarks.measure import Medians, table
from stream_nb import Classifier
from tests.shapes import SHAPES

SIZE = 2**20 - 1000  # the default limit on a record, less room for its other fields


def cpu_milliseconds(call, *arguments, **keywords):
    gc.collect()
    started = time.process_time()
    result = call(*arguments, **keywords)
    return 1000 * (time.process_time() - started), result


def measure(shape, stores):
    options, make = SHAPES[shape]
    sizes, figures = (SIZE // 4, SIZE), Medians()
    for size in sizes:
        record = {"label": "spam"} | make(size)
        with Classifier(next(stores), **options) as nb:
            nb.learn_many(["a x 加微", "b"], ["spam", "ham"])  # also loads what the tokenizer needs
            nb.tag("a")
            took, _ = cpu_milliseconds(nb.learn_many, [record], errors="skip")
            figures.add(("learn", size), took)
            figures.add(("tag", size), cpu_milliseconds(nb.tag_many, [record])[0])
    return [
        (figures[step, SIZE], figures[step, SIZE] / figures[step, SIZE // 4], shape)
        for step in ("learn", "tag")
    ]


def main():
    """On SQLite, so that the store's work is part of this process's time."""
    with tempfile.TemporaryDirectory() as folder:
        stores = (f"sqlite:///{folder}/{number}.db" for number in count())
        steps = zip(*(measure(shape, stores) for shape in SHAPES), strict=True)
    rows = []
    for name, found in zip(("Learning", "Tagging"), steps, strict=True):
        slow = [one for one in found if one[0] >= 100] or found  # quicker ones are mostly noise
        (took, _, slowest), (_, growth, steepest) = max(found), max(slow, key=lambda one: one[1])
        rows.append([name, f"{took / 1000:.1f} ({slowest})", f"{growth:.1f}× ({steepest})"])
    header = ["Step", "The most CPU seconds", "The most growth from a quarter of the size"]
    table(f"{len(SHAPES)} awkward kinds of record, each at the size limit", header, rows)
