"""PostgreSQL with logical replication, as a child process."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.services.process import free_port, wait_until
from tests.services.programs import program

USER = "postgres"  # it needs no password, and has a database of the same name


class Postgres:
    def __init__(self, programs: Path, port: int) -> None:
        self.port = port
        self._psql = [
            programs / "psql",
            "-XqAt",
            "-vON_ERROR_STOP=1",
            "-h127.0.0.1",
            f"-p{port}",
            f"-U{USER}",
        ]

    def run(self, statements: str) -> str:
        """Each statement is a transaction of its own. Returns the rows that they select, a line each."""
        done = subprocess.run(self._psql, input=statements, capture_output=True, text=True, timeout=120)
        if done.returncode:
            raise ChildProcessError(done.stderr)
        return done.stdout


@contextmanager
def postgres_service() -> Iterator[Postgres]:
    programs, port = Path(program("postgres")).resolve().parent, free_port()
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    settings = {
        "listen_addresses": "127.0.0.1",
        "port": port,
        "unix_socket_directories": "",
        "wal_level": "logical",
        "fsync": "off",
        "log_min_messages": "fatal",
    }
    with tempfile.TemporaryDirectory(prefix="postgres-") as directory:
        if user:
            shutil.chown(directory, user)
        how = {"user": user, "cwd": directory, "stdout": subprocess.DEVNULL}
        layout = ["--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync", f"--username={USER}"]
        subprocess.run([programs / "initdb", *layout, "data"], check=True, **how)
        command = [programs / "postgres", "-Ddata", *(f"--{name}={one}" for name, one in settings.items())]
        with subprocess.Popen(command, **how) as server:
            try:
                database = Postgres(programs, port)
                wait_until(lambda: database.run("SELECT 1"), "PostgreSQL", ignoring=ChildProcessError)
                yield database
            finally:
                server.send_signal(signal.SIGQUIT)  # at once, and with its children
