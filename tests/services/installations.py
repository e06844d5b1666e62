"""Other installations of stream-nb, each in a virtual environment of its own.

Each function gives the command that starts that installation's Python. Pass it to `Cli`:

    with Cli(folder, python=released_python()) as released:
        released.start("worker", "learn", ...)
"""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tests.services.programs import CACHE, ROOT, installing, unavailable

RELEASES = {"1.0": "017f94e", "1.1": "5be0bbc"}  # each one's commit
# Version 1.0 allows kafka-python 3.1, but cannot run on it. The estimators came with 1.1.
_BESIDES = {"1.0": ["kafka-python<3.1"], "1.1": ["scikit-learn", "river"]}
OLDEST_PYTHON = "3.11"


def run(*command: object, cwd: Path) -> str:
    """A program's output, when it is run without the settings that could lead it back to this checkout."""
    hidden = ("STREAM_NB_", "PYTHON", "GIT_", "VIRTUAL_ENV")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


def uv(*arguments: object, cwd: Path) -> str:
    return run(sys.executable, "-m", "uv", *arguments, cwd=cwd)


def commit_of(release: str) -> str:
    commit = RELEASES[release]
    try:
        run("git", "cat-file", "-e", f"{commit}^{{commit}}", cwd=ROOT)
    except (AssertionError, FileNotFoundError) as error:
        unavailable(
            f"This copy has no git history from which to install the release, commit {commit}. "
            f"Use a full clone, or `git fetch --unshallow`. ({str(error).strip()})"
        )
    return commit


@functools.cache
def released_python(release: str = "1.0") -> tuple[str, ...]:
    """A released version, installed from git history on first use and then kept in `.services`."""
    commit = commit_of(release)
    home = CACHE / f"release-{commit}-{sys.implementation.cache_tag}"
    finished = home / "finished"
    with installing():
        if not (finished.exists() and (home / "bin/python").exists()):
            with tempfile.TemporaryDirectory() as folder:
                sources = Path(folder) / "release.tar.gz"
                run("git", "archive", "--prefix=release/", "--output", sources, commit, cwd=ROOT)
                _install(home, sys.executable, sources, *_BESIDES[release])
            finished.touch()
    return _isolated(home)


def minimum_python(home: Path, extras: Sequence[str] = ()) -> tuple[str, ...]:
    """The working tree, installed into `home` on the oldest Python and dependencies that it allows."""
    is_oldest = sys.version.startswith(f"{OLDEST_PYTHON}.")
    python = sys.executable if is_oldest else OLDEST_PYTHON
    wanted = f"{ROOT}[{','.join(extras)}]" if extras else ROOT
    _install(home, python, "--resolution", "lowest-direct", "--reinstall-package", "stream-nb", wanted)
    return _isolated(home)


def _install(home: Path, python: str, *arguments: object) -> None:
    uv("venv", "--clear", "--python", python, home, cwd=home.parent)
    uv("pip", "install", "--python", home / "bin/python", *arguments, cwd=home.parent)


def _isolated(home: Path) -> tuple[str, ...]:
    # With -I, neither PYTHONPATH nor the current folder can put the working tree in the package's place.
    python = (str(home / "bin/python"), "-I")
    found = run(*python, "-c", "import stream_nb; print(stream_nb.__file__)", cwd=ROOT).strip()
    assert Path(found).resolve().is_relative_to(home.resolve()), f"{python[0]} imports {found}"
    return python
