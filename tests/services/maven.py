"""Java servers from their Maven artifacts."""

import hashlib
import os
import subprocess
import tarfile
from pathlib import Path

from tests.services.programs import CACHE, installing, program, unavailable

_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


def java() -> list[str]:
    """Together these more than halve a server's start-up time on a small machine."""
    unverified = "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"
    quick = "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", *unverified
    return [program("java"), "-Xmx512m", "-XX:+IgnoreUnrecognizedVMOptions", *quick]


def fetched(pom: Path) -> Path:
    """The directory of the artifacts that `pom` names, with archives unpacked. Fetched on first use."""
    directory = CACHE / f"maven-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    if directory.exists():
        return directory
    command = [program("mvn"), "-q", "-B", "-f", pom, _COPY, "-DincludeScope=runtime"]
    path = f"{Path(program('java')).parent}{os.pathsep}{os.environ['PATH']}"
    with installing():
        if not directory.exists():
            partial = directory.with_suffix(".partial")
            done = subprocess.run(
                [*command, f"-DoutputDirectory={partial}"],
                capture_output=True,
                text=True,
                env={**os.environ, "PATH": path},
            )
            if done.returncode:
                unavailable(f"Maven could not fetch {pom.name}: {(done.stdout + done.stderr)[-1000:]}")
            for archive in list(partial.glob("*.tar.gz")):
                with tarfile.open(archive) as packed:
                    packed.extractall(partial, filter="data")
                archive.unlink()
            partial.rename(directory)
    return directory
