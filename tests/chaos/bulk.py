"""A bulk load that freezes once in the middle of its turn: python -m tests.chaos.bulk STORE MODEL FILE."""

import json
import os
import signal
import sys
from pathlib import Path

from stream_nb import Classifier
from stream_nb.store.rows import RowTotals

FROZEN = "Freezing with the rows read and the turn held."


def main(store: str, model: str, path: str) -> None:
    merge = RowTotals.apply

    def freeze_first(*arguments):
        RowTotals.apply = merge
        print(FROZEN, flush=True)
        os.kill(os.getpid(), signal.SIGSTOP)
        return merge(*arguments)

    RowTotals.apply = freeze_first
    with Classifier(store, model=model) as classifier:
        classifier.learn_many(json.loads(Path(path).read_text("utf-8")))


if __name__ == "__main__":
    main(*sys.argv[1:])
