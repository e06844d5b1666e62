"""Find the programs that tests need, and install those that are missing."""

import fcntl
import functools
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import pytest

CACHE = Path(__file__).resolve().parents[2] / ".services"

# Program: its package in Debian and in conda-forge. Debian's docker-compose is the retired version 1.
PACKAGES = {
    "chromium": ("chromium", None),
    "docker-compose": (None, "docker-compose"),
    "java": ("default-jre-headless", "openjdk"),
    "mvn": ("maven", "maven"),
    "openssl": ("openssl", "openssl"),
    "prometheus": ("prometheus", "prometheus"),
    "promtool": ("prometheus", "prometheus"),
    "redis-server": ("redis-server", "redis-server"),
}


def unavailable(reason: str) -> NoReturn:
    """Skip the test that needs a missing service; in CI, fail it."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@contextmanager
def installing() -> Iterator[None]:
    """Keep test runs that start together from installing over each other."""
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@functools.cache
def program(name: str) -> str:
    """The path of a program in PACKAGES, installed first if need be."""
    if found := _find(name):
        return found
    problem = "no usable package manager was found"
    with installing():
        for command in _installers(name):
            done = subprocess.run(
                command,
                capture_output=True,
                text=True,
                env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"},
            )
            if found := _find(name):
                return found
            problem = f"`{' '.join(command)}` said: {done.stderr.strip()[-500:]}"
    unavailable(f"{name} is missing and could not be installed: {problem}. Install it and put it on PATH.")


def _find(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path=CACHE / name / "bin")


def _installers(name: str) -> Iterator[list[str]]:
    debian, conda = PACKAGES[name]
    if debian and shutil.which("apt-get") and os.geteuid() == 0:
        yield ["apt-get", "update"]
        yield ["apt-get", "install", "--yes", "--no-install-recommends", debian]
    manager = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    if conda and manager:
        prefix = str(CACHE / name)
        yield [
            manager,
            "create",
            "--yes",
            "--prefix",
            prefix,
            "--override-channels",
            "-c",
            "conda-forge",
            conda,
        ]
    if debian and shutil.which("apt-get") and os.geteuid() != 0 and shutil.which("sudo"):
        yield ["sudo", "--non-interactive", "apt-get", "update"]
        yield ["sudo", "--non-interactive", "apt-get", "install", "--yes", "--no-install-recommends", debian]
