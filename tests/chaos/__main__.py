import argparse
import functools

from tests.chaos.faults import KINDS
from tests.chaos.run import run

if __name__ == "__main__":
    parser = argparse.ArgumentParser("make chaos ARGS=")
    parser.add_argument("--records", type=int, default=200_000)
    parser.add_argument("--faults", type=int, default=8 * len(KINDS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--multi-label", action="store_true")
    run(**vars(parser.parse_args()), say=functools.partial(print, flush=True))
