"""Public data sets, which are kept outside the project: in ../shared/data, or where $DATASETS points."""

import functools
import gzip
import json
import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("DATASETS", Path(__file__).resolve().parents[2] / "shared" / "data"))


def path(name):
    found = FOLDER / name
    if not found.exists():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"the data set {name} is not in {FOLDER}")
    return found


@functools.cache
def _lines(name, part):
    return gzip.decompress(path(f"{name}.{part}.jsonl.gz").read_bytes()).splitlines()


def load(name, part):
    return [json.loads(line) for line in _lines(name, part)]
