"""A program that uses a `Classifier` and then forks: python -m tests.chaos.forking STORE MODEL < RECORDS."""

import json
import multiprocessing
import sys

from stream_nb import Classifier

CHILDREN = 4


def learn_one_by_one(classifier: Classifier, records: list[dict]) -> None:
    for record in records:
        classifier.learn_many([record])


def main(store: str, model: str) -> None:
    first, *rest = json.load(sys.stdin)
    with Classifier(store, model=model) as classifier:
        classifier.learn_many([first])
        *shares, own = (rest[start :: CHILDREN + 1] for start in range(CHILDREN + 1))
        fork = multiprocessing.get_context("fork").Process
        children = [fork(target=learn_one_by_one, args=(classifier, share)) for share in shares]
        for child in children:
            child.start()
        learn_one_by_one(classifier, own)
        for child in children:
            child.join()
    sys.exit(any(child.exitcode for child in children))


if __name__ == "__main__":
    main(*sys.argv[1:])
