"""Speed and memory, in one run. Use a machine that is doing nothing else.

python -m benchmarks.speed [PART...]
python -m benchmarks.speed throughput --rounds 1 --sets ag_news,20news
"""

import argparse
import pkgutil

from benchmarks.measure import SETS, Plan

# By name: the function in this package, and what it measures. These follow the options.
PLANNED = {
    "throughput": ("throughput:main", "learning and scoring against Vowpal Wabbit, and the load on Redis"),
    "peers": ("throughput:all_peers", "default settings beside every peer, the slow ones included"),
    "commands": ("commands:main", "whole commands on a large file against a scikit-learn script"),
    "formats": ("commands:formats", "learning from Parquet against JSON Lines"),
    "frames": ("frames:main", "pandas, Polars and Arrow frames against dicts"),
    "memory": ("footprint:file_growth", "peak memory on a file ten times larger"),
    "footprint": ("footprint:main", "Redis memory and time, a larger vocabulary, and start-up"),
    "text-accuracy": ("text:accuracy", "plain Bayes under each tokenizer version, on every text set"),
    "shapes": ("shapes:main", "whether time is linear in the size of an awkward record"),
    "life-cycle": ("life_cycle:main", "listing, reverting, erasing, rebuilding and switching a large ledger"),
}
# These have options of their own: python -m benchmarks.NAME --help
STANDALONE = {
    "turns": ("turns:main", "writers that share a model"),
    "wide": ("wide:main", "a model with many classes"),
    "workers": ("workers:main", "the Kafka workers against bare client loops"),
    "api": ("api:main", "the HTTP API"),
}
PARTS = PLANNED | STANDALONE


def main():
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="parts:\n" + "\n".join(f"  {name:15}{about}" for name, (_, about) in PARTS.items()),
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="all by default")
    options = parser.add_argument_group(f"options for {', '.join(PLANNED)}")
    options.add_argument("--rounds", type=int, default=Plan.rounds, help="runs behind each median")
    options.add_argument("--sets", default=",".join(SETS), help="some of %(default)s")
    options.add_argument(
        "--scale", type=float, default=Plan.scale, help="share of each input, for a trial run"
    )
    given = parser.parse_args()
    plan = Plan(given.rounds, tuple(given.sets.split(",")), given.scale)
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    if unknown := set(plan.sets) - set(SETS):
        parser.error(f"there is no set {unknown.pop()!r}")
    if plan.rounds < 1 or not 0 < plan.scale <= 1:
        parser.error("--rounds must be at least 1, and --scale above 0 and at most 1")
    for part in given.parts or PARTS:
        print(f"\n# {part}", flush=True)
        run = pkgutil.resolve_name(f"benchmarks.{PARTS[part][0]}")
        run(*([plan] if part in PLANNED else []))


if __name__ == "__main__":
    main()
