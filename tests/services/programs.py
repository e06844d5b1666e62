"""Find the programs that tests need, and install those that are missing."""

import fcntl
import functools
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, NoReturn

import pytest

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / ".services"


class Source(NamedTuple):
    """Where a program comes from. None means that this package manager has no usable package."""

    debian: str | None
    conda: str | None
    homebrew: str | None
    note: str = ""
    aliases: tuple[str, ...] = ()


SOURCES = {
    "chromium": Source(
        "chromium",
        None,
        None,
        "Google Chrome will do as well.",
        aliases=(
            "chromium-browser",
            "google-chrome",
            "/Applications/Chromium.app/Contents/MacOS/Chromium",
            "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
        ),
    ),
    # Debian's docker-compose is the retired version 1.
    "docker-compose": Source(
        None, "docker-compose", "docker-compose", "The `docker compose` plugin will do."
    ),
    "etcd": Source(None, "etcd", "etcd"),
    "helm": Source(None, "kubernetes-helm", "helm"),
    "kube-apiserver": Source(None, "kubernetes-server", None),
    "java": Source("default-jre-headless", "openjdk", "openjdk"),
    "mvn": Source("maven", "maven", "maven"),
    "npm": Source("npm", "nodejs", "node"),
    "postgres": Source(
        "postgresql",
        "postgresql",
        "postgresql@17",
        # Debian keeps the server's programs off PATH.
        aliases=tuple(f"/usr/lib/postgresql/{version}/bin/postgres" for version in range(20, 12, -1)),
    ),
    "prometheus": Source("prometheus", "prometheus", "prometheus"),
    "promtool": Source(
        "prometheus",
        None,
        "prometheus",
        "It comes with Prometheus from Debian, Homebrew and prometheus.io, but not from conda-forge.",
    ),
    "redis-server": Source("redis-server", "redis-server", "redis"),
    "wget": Source("wget", "wget", "wget"),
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
    """The path of a program in SOURCES, installed first if need be."""
    if os.environ.get("TEST_QUICK"):
        pytest.skip("The quick tests use no outside programs.")
    if found := _find(name):
        return found
    problem = "no package manager here offers it"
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
    advice = f"Install it and put it on PATH. {SOURCES[name].note}".strip()
    unavailable(f"{name} is missing and could not be installed: {problem}. {advice}")


def compose_command() -> list[str]:
    """Docker's `compose` plugin, which is all that Docker Desktop has, or else the program by itself."""
    docker = shutil.which("docker")
    if docker and _succeeds(docker, "compose", "version"):
        return [docker, "compose"]
    return [program("docker-compose")]


def _succeeds(*command: str) -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0


def _find(name: str) -> str | None:
    source = SOURCES[name]
    candidates = [name, *source.aliases, f"{CACHE}/{name}/bin/{name}"]
    if source.homebrew and (brew := shutil.which("brew")):
        # Homebrew keeps some packages, such as Java, off PATH.
        candidates.append(f"{Path(brew).parents[1]}/opt/{source.homebrew}/bin/{name}")
    for found in filter(None, map(shutil.which, candidates)):
        # Without Java, macOS still has a `java`, which only says that there is none.
        if name != "java" or _succeeds(found, "-version"):
            return found
    return None


def _installers(name: str) -> Iterator[list[str]]:
    debian, conda, homebrew, *_ = SOURCES[name]
    if homebrew and shutil.which("brew"):
        yield ["brew", "install", homebrew]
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
