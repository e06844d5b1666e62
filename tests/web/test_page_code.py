"""The page's scripts pass their linter, and have one way to fetch and to confirm."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.services.node import package

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_scripts_pass_the_linter():
    command = [package("@biomejs/biome") / "bin/biome", "lint", "--error-on-warnings", "--colors=off"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_only_the_shared_script_fetches_or_opens_a_dialog():
    scripts = (ROOT / "stream_nb/web/static").glob("*.js")
    assert [one.name for one in scripts if re.search(r"\b(fetch|confirm|alert)\(", one.read_text())] == [
        "common.js"
    ]
