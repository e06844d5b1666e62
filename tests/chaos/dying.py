"""A command that is killed at a call to its store: python -m tests.chaos.dying METHOD NTH ARGUMENT...."""

import itertools
import os
import runpy
import signal
import sys

from stream_nb.store.redis.store import RedisStore


def main(method: str, nth: str, *arguments: str) -> None:
    real, calls = getattr(RedisStore, method), itertools.count(1)

    def or_die(*given, **named):
        if next(calls) == int(nth):
            os.kill(os.getpid(), signal.SIGKILL)
        return real(*given, **named)

    setattr(RedisStore, method, or_die)
    sys.argv[1:] = arguments
    runpy.run_module("stream_nb", run_name="__main__")


if __name__ == "__main__":
    main(*sys.argv[1:])
