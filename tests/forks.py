"""Running part of a test in forked processes."""

import multiprocessing
from contextlib import contextmanager

FORK = multiprocessing.get_context("fork")


@contextmanager
def in_children(count, task):
    """Runs `task(number)` in each child beside the block, and fails unless all of them succeed."""
    children = [FORK.Process(target=task, args=(number,)) for number in range(count)]
    for child in children:
        child.start()
    try:
        yield
        for child in children:
            child.join(60)
        assert [child.exitcode for child in children] == [0] * count
    finally:
        for child in children:
            child.kill()
            child.join()
