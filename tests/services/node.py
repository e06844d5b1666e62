"""Tools from npm, pinned by name and version and installed on first use."""

import functools
import subprocess
from pathlib import Path

from tests.services.programs import CACHE, installing, program, unavailable

VERSIONS = {"@biomejs/biome": "2.6.12", "axe-core": "4.14.1"}


@functools.cache
def package(name: str) -> Path:
    home, npm = CACHE / "npm" / f"{name.rpartition('/')[2]}-{VERSIONS[name]}", program("npm")
    with installing():
        if not (home / "installed").exists():
            flags = "--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund", "--prefix", str(home)
            done = subprocess.run(
                [npm, "install", *flags, f"{name}@{VERSIONS[name]}"], capture_output=True, text=True
            )
            if done.returncode:
                unavailable(f"{name} could not be installed: {done.stderr.strip()[-500:]}")
            (home / "installed").touch()
    return home / "node_modules" / name
