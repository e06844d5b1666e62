"""What the benchmarks share: a stopwatch, medians and Markdown tables."""

import gc
import statistics
import time
from collections import defaultdict


def seconds(call, *arguments, **keywords):
    gc.collect()
    started = time.perf_counter()
    call(*arguments, **keywords)
    return time.perf_counter() - started


class Medians:
    """Figures by name, taken in rounds so that a slow spell of the machine hits all of them alike."""

    def __init__(self):
        self._figures = defaultdict(list)

    def add(self, name, figure):
        self._figures[name].append(figure)

    def rate(self, name, call, items):
        self.add(name, len(items) / seconds(call, items))

    def __getitem__(self, name):
        return statistics.median(self._figures[name])


def table(title, header, rows):
    print(f"\n{title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
