import argparse
import functools

from tests.chaos import tenants
from tests.chaos.faults import KINDS
from tests.chaos.run import run

if __name__ == "__main__":
    parser = argparse.ArgumentParser("make chaos ARGS=")
    parser.add_argument("--records", type=int, default=200_000)
    parser.add_argument("--faults", type=int, help="eight of each kind by default, or three with tenants")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--multi-label", action="store_true")
    parser.add_argument("--tenants", type=int, help="route the records to so many, on a Redis Cluster")
    given, say = parser.parse_args(), functools.partial(print, flush=True)
    if given.tenants:
        tenants.run(given.tenants, given.records, given.faults or 3 * len(tenants.KINDS), given.seed, say)
    else:
        run(given.records, given.faults or 8 * len(KINDS), given.seed, given.multi_label, say)
