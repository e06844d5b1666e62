"""Inputs that are hard on a model with 1,000 classes, and the memory that a running process has needed."""

import re
from pathlib import Path

from tests.models import lettered

CLASSES = 1_000
GIGABYTE = 10**9


def lessons(classes=CLASSES):
    return [{"text": f"hi there own{n}", "label": f"class{n}"} for n in range(classes)]


def distinct_words(count=140_000):
    """140,000 make about 0.9 MB."""
    return " ".join(map(lettered, range(count)))


def peak_bytes(process):
    """Its largest resident size so far. Needs Linux."""
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024
