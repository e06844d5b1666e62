"""`stream-nb` as a process of its own, forked from a server that has done the imports.

Importing is most of what a short command costs. The fork has its own id, folder, streams, signals and exit
code. It cannot show what Python does as it starts, or which imports a command needs.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

_NOT_FOR_COMMANDS = ("stream_nb.__main__", "stream_nb.river", "stream_nb.sklearn")
# Python or a library reads these variables as it starts, so a fork cannot change them.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "TMPDIR", "LD_", "DYLD_", "OMP_", "HF_", "PROMETHEUS_")


def _at_start(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name.startswith(_READ_AT_START)}


class ForkServer:
    """Starts with the first fork, and ends with this process. `python` is as for `Cli`."""

    def __init__(self, python: Sequence[str] = (sys.executable,)) -> None:
        self.python = python
        self._environment = dict(os.environ)

    def launch(self, command: Sequence[str], *, env: Mapping[str, str], **how) -> "Fork | subprocess.Popen":
        """Like `subprocess.Popen`, which it is for any command that a fork would run differently."""
        start = [*self.python, "-m", "stream_nb"]
        if command[: len(start)] != start or _at_start(env) != _at_start(self._environment):
            return subprocess.Popen(command, env=env, **how)
        return Fork(self._requests, command[len(start) :], env, **how)

    def shell(self, script: str) -> str:
        """What a shell script prints, if each `stream-nb` in it is a fork. None may outlast the script."""
        requests = self._requests.fileno()
        with tempfile.TemporaryDirectory() as folder:
            asking = shlex.join([sys.executable, "-I", "-S", __file__, str(requests)])
            (program := Path(folder, "stream-nb")).write_text(f'#!/bin/sh\nexec {asking} "$@"\n')
            program.chmod(0o755)
            return subprocess.check_output(
                ["sh", "-ec", script],
                encoding="utf-8",
                stdin=subprocess.DEVNULL,
                env=os.environ | {"PATH": folder + os.pathsep + os.environ["PATH"]},
                pass_fds=[requests],
                timeout=120,
            )

    @functools.cached_property
    def _requests(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            # Pipes, because Python notes at its start whether its streams can seek.
            server = subprocess.Popen(
                [*self.python, "-P", __file__],
                stdin=theirs,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=self._environment,
            )
        atexit.register(server.communicate)
        atexit.register(server.kill)
        if not server.stdout.readline():
            raise ChildProcessError(server.stderr.read().decode())
        return ours


class Fork:
    """The part of `subprocess.Popen` that tests use."""

    def __init__(
        self,
        requests: socket.socket,
        arguments: Sequence[str],
        env: Mapping[str, str],
        *,
        stdin: IO,
        stdout: IO,
        stderr: IO,
        cwd: Path | None = None,
    ) -> None:
        self.returncode: int | None = None
        ours, theirs = socket.socketpair()
        with ours, theirs:
            socket.send_fds(requests, [b"."], [file.fileno() for file in (theirs, stdin, stdout, stderr)])
            self._news = ours.makefile("rb", buffering=0)
            ours.sendall(json.dumps([arguments, env, str(cwd or Path.cwd())]).encode() + b"\n")
        self.pid = int(self._news.readline())

    def poll(self, timeout: float | None = 0) -> int | None:
        if self.returncode is None and select.select([self._news], [], [], timeout)[0]:
            with self._news:
                self.returncode = int(self._news.readline())
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired("stream-nb", timeout)
        return self.returncode

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


def _preload() -> None:
    import stream_nb

    for module in pkgutil.walk_packages(stream_nb.__path__, "stream_nb."):
        if module.name not in _NOT_FOR_COMMANDS:
            with suppress(ImportError):  # a command that needs the module meets the error itself
                importlib.import_module(module.name)
    gc.freeze()  # or each fork's collector would visit, and so copy, all that the imports made


def _fork_on_request() -> None:
    """Returns only in a fork, which is then set up to run its command."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as requests:
        while files := socket.recv_fds(requests, 1, 4)[1]:
            if not os.fork():
                break
            for file in files:
                os.close(file)
        else:
            sys.exit()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    test, *streams = files
    with os.fdopen(test, "rb") as request:
        arguments, environment, folder = json.loads(request.readline())
        # Only a parent learns an exit code, so this fork stays to report that of the next.
        if command := os.fork():
            for stream in streams:
                os.close(stream)
            try:
                os.write(test, b"%d\n" % command)
                os.write(test, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))
            finally:
                os._exit(0)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    if not sys.flags.isolated:
        sys.path.insert(0, folder)
    sys.argv[1:] = arguments


if __name__ == "__main__" and sys.argv[1:]:  # as the `stream-nb` of `ForkServer.shell`
    streams = {"stdin": sys.stdin, "stdout": sys.stdout, "stderr": sys.stderr}
    sys.exit(Fork(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:], dict(os.environ), **streams).wait())
elif __name__ == "__main__":
    _preload()
    print("Ready.", flush=True)
    _fork_on_request()
    runpy.run_module("stream_nb", run_name="__main__", alter_sys=True)
