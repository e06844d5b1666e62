"""Speed and memory, in one run. Use a machine that is doing nothing else.

python -m benchmarks.speed [PART...]
"""

import argparse
import importlib

PARTS = ("throughput", "footprint", "workers", "api")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    for part in parts:
        print(f"\n# {part}\n", flush=True)
        importlib.import_module(f"benchmarks.{part}").main()
