"""Runs the benchmarks, and prints their tables as Markdown. Use a machine that is doing nothing else.

python -m benchmarks              every part, and then their tables go into docs/benchmarks.md
python -m benchmarks PART...      only these, and the page stays as it is
"""

import argparse
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/benchmarks.md"

# By name, the function in this package. These take no times, so two run at once.
UNTIMED = {
    "text": "accuracy:text_sets",
    "mail": "messages:mail",
    "drift": "drift:main",
    "embeddings": "embeddings:main",
    "new-classes": "first_labels:new_classes",
    "labels": "labels:main",
    "review": "review:main",
    "forgetting": "accuracy:streams",
    "precision": "decisions:precision",
    "honesty": "first_labels:honesty",
    "parts": "messages:parts",
    "unfamiliar": "decisions:unfamiliar",
    "copies": "first_labels:copies",
    "small-models": "first_labels:small_models",
    "self-training": "accuracy:self_training",
    "calibration": "accuracy:calibration",
    "disguises": "messages:disguises",
}
TIMED = {
    "streaming": "streaming:main",
    "one-record": "one_record:main",
    "batches": "throughput:main",
    "mail-speed": "throughput:mail",
    "api": "api:main",
    "workers": "workers:main",
    "tenants": "tenants:main",
    "more-tenants": "tenants:ten_times_as_many",
    "turns": "turns:main",
    "memory": "footprint:main",
    "life-cycle": "life_cycle:main",
    "migration": "migration:main",
    "wide": "wide:main",
    "shapes": "shapes:main",
}
PARTS = UNTIMED | TIMED


def run(part):
    """Each has a process of its own. None if it has failed."""
    began, code = time.monotonic(), f"import pkgutil; pkgutil.resolve_name('benchmarks.{PARTS[part]}')()"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, stdout=subprocess.PIPE, encoding="utf-8")
    ending = "has failed after" if done.returncode else "took"
    print(f"\n# {part} {ending} {time.monotonic() - began:.0f} s\n{done.stdout}", flush=True)
    return None if done.returncode else done.stdout.strip()


def with_tables(page, tables):
    """A part's tables stand between two comments.

    >>> print(with_tables("<!-- a -->\\nold\\n<!-- end -->", {"a": "new"}))
    <!-- a -->
    new
    <!-- end -->
    """
    return re.sub(
        r"(?s)(<!-- ([\w-]+) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}{tables[found[2]]}\n{found[3]}" if tables.get(found[2]) else found[0],
        page,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; or `accuracy`")
    asked = parser.parse_args().parts
    parts = [part for name in asked or PARTS for part in (UNTIMED if name == "accuracy" else [name])]
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    with ThreadPoolExecutor(2) as threads:
        untimed = [part for part in parts if part in UNTIMED]
        tables = dict(zip(untimed, threads.map(run, untimed), strict=True))
    tables |= {part: run(part) for part in parts if part in TIMED}
    if not asked:
        PAGE.write_text(with_tables(PAGE.read_text("utf-8"), tables), "utf-8")
    if failed := [part for part, printed in tables.items() if printed is None]:
        sys.exit(f"These parts have failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
