"""One Redis, one Kafka and one schema registry for all the processes of a test run.

The first process that needs a service starts a keeper for it. The keeper stops the service once the run's
main process lets go of a lock, which the system does for it even if it is killed.
"""

import fcntl
import json
import pkgutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.services.programs import ROOT, unavailable

_SERVICES = {
    "redis": "tests.services.containers:redis_service",
    "kafka": "tests.services.containers:kafka_service",
    "registry": "tests.services.registry:registry_service",
}
_keepers: list[subprocess.Popen] = []  # Popen warns if it is collected while its process runs


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)  # unlike `flock`, a forked child does not keep this one
        yield


@contextmanager
def sharing() -> Iterator[str]:
    """A folder to pass to `address_of`, in any process. Leaving waits until the services have stopped."""
    with tempfile.TemporaryDirectory(prefix="services-") as folder:
        with _locked(Path(folder, "run.lock")):
            yield folder
        for name in _SERVICES:
            with _locked(Path(folder, f"{name}.kept")):
                pass


def address_of(name: str, folder: str) -> str:
    """Where the service listens, once it does."""
    answer = Path(folder, f"{name}.json")
    with _locked(answer.with_suffix(".lock")):
        if not answer.exists():
            command = [sys.executable, "-m", __name__, name, folder]
            _keepers.append(keeper := subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE))
            answer.write_bytes(keeper.stdout.readline())
    found = json.loads(answer.read_bytes() or "null")
    assert found, f"The shared {name} did not start. The first test that needed it shows why."
    return found.get("address") or unavailable(found["missing"])


def _keep(name: str, folder: Path) -> None:
    try:
        with _locked(folder / f"{name}.kept"), pkgutil.resolve_name(_SERVICES[name])() as address:
            print(json.dumps({"address": address}), flush=True)
            with _locked(folder / "run.lock"):
                pass
    except (pytest.skip.Exception, pytest.fail.Exception) as missing:
        print(json.dumps({"missing": missing.msg}))


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _keep(sys.argv[1], Path(sys.argv[2]))
