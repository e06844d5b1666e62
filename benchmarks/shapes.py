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


def measure(shape, plan, stores):
    options, make = SHAPES[shape]
    sizes, figures = (plan.size(SIZE) // 4, plan.size(SIZE)), Medians()
    outcomes = {}
    for size in sizes * plan.rounds:
        record = {"label": "spam"} | make(size)
        with Classifier(next(stores), likelihood="multinomial", **options) as nb:
            nb.learn_many(["a x 加微", "b"], ["spam", "ham"])  # also loads what the tokenizer needs
            nb.tag("a")
            took, tally = cpu_milliseconds(nb.learn_many, [record], errors="skip")
            figures.add(("learn", size), took)
            figures.add(("tag", size), cpu_milliseconds(nb.tag_many, [record])[0])
        outcomes[size] = "learned" if tally["learned"] else "rejected"
    row = [shape, ", then ".join(dict.fromkeys(outcomes.values()))]
    for step in ("learn", "tag"):
        quarter, whole = (figures[step, size] for size in sizes)
        row += [f"{whole:,.0f}", f"{whole / quarter:.1f}×"]
    return row


def main(plan):
    """On SQLite, so that the store's work is part of this process's time."""
    with tempfile.TemporaryDirectory() as folder:
        stores = (f"sqlite:///{folder}/{number}.db" for number in count())
        table(
            f"One record of {plan.size(SIZE):,} bytes, against one a quarter as large",
            ["Shape", "Outcome", "Learning, CPU ms", "Growth", "Tagging, CPU ms", "Growth"],
            (measure(shape, plan, stores) for shape in SHAPES),
        )
