"""Child processes, free ports and waiting on conditions."""

import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar

T = TypeVar("T")
Launch = Callable[..., subprocess.Popen]

_given: set[int] = set()


def free_port() -> int:
    """A free loopback port below the ephemeral range, so no client takes it while its server restarts."""
    while True:
        port = random.SystemRandom().randrange(15_000, 32_000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _given:
            _given.add(port)
            return port


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(
    condition: Callable[[], T],
    what: str = "the condition",
    timeout: float = 60,
    ignoring: type[Exception] | tuple[type[Exception], ...] = (),
) -> T:
    """The first true result of `condition`. An error among `ignoring` counts as not yet."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while True:
        try:
            if seen := condition():
                return seen
        except ignoring as error:
            seen = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout:g} s for {what}; last saw {seen!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)


class Process:
    """A running program. Its output goes to a file, so a full pipe never blocks it."""

    def __init__(
        self,
        command: Sequence[object],
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        launch: Launch = subprocess.Popen,
    ):
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - lives as long as this object
        weakref.finalize(self, self._log.close)
        with Path(os.devnull).open("rb") as nothing:
            self._child = launch(
                list(map(str, command)), stdin=nothing, stdout=self._log, stderr=self._log, env=env, cwd=cwd
            )
        self.pid = self._child.pid

    @property
    def output(self) -> str:
        """Standard output and standard error so far."""
        file = self._log.fileno()
        return os.pread(file, os.fstat(file).st_size, 0).decode(errors="replace")

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def wait_for(
        self, condition: Callable[[], T], what: str = "the condition", timeout: float = 60, ignoring=()
    ) -> T:
        """Like `wait_until`, but gives up when the process ends, and shows its output."""

        def check() -> T:
            ended = not self.running
            try:
                seen = condition()
            except ignoring:
                seen = None
            if ended and not seen:
                raise ChildProcessError(
                    f"Exit code {self._child.returncode} before {what}:\n{self.output[-4000:]}"
                )
            return seen

        try:
            return wait_until(check, what, timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}\n{self.output[-4000:]}") from None

    def wait_for_output(self, text: str, timeout: float = 60) -> None:
        self.wait_for(lambda: text in self.output, repr(text), timeout)

    def wait(self, timeout: float = 120) -> int:
        """The exit code."""
        self.wait_for(lambda: not self.running, "the process to end", timeout)
        return self._child.returncode

    def stop(self) -> int:
        """Send SIGTERM, and return the exit code."""
        self._child.terminate()
        return self.wait(60)

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def freeze(self) -> None:
        self._child.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._child.send_signal(signal.SIGCONT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


class Cli:
    """Runs `stream-nb` as a user would, and on leaving ends what it started.

    `python` is the command that starts the Python of another installation; see `installations`.
    `launch` may be that of a `ForkServer`, which spares each command its imports.
    """

    def __init__(
        self,
        cwd: Path | None = None,
        python: Sequence[str] = (sys.executable,),
        launch: Launch = subprocess.Popen,
    ) -> None:
        self.python = python
        self._launch = launch
        self._cwd = cwd
        self._started: list[Process] = []

    def command(self, *arguments: object) -> list[str]:
        return [*self.python, "-m", "stream_nb", *map(str, arguments)]

    def start(self, *arguments: object, env: Mapping[str, str] | None = None) -> Process:
        process = Process(self.command(*arguments), _environment(env), self._cwd, self._launch)
        self._started.append(process)
        return process

    def run(
        self,
        *arguments: object,
        env: Mapping[str, str] | None = None,
        input: str | None = None,
        code: int | None = 0,
    ) -> subprocess.CompletedProcess[str]:
        """Run to the end, and check the exit code unless `code` is None."""
        return self._run(self.command(*arguments), env, input, code)

    def run_python(self, source: str, *arguments: object) -> str:
        """Run a Python program in the same installation, and return what it prints."""
        return self._run([*self.python, "-c", source, *map(str, arguments)], None, None, 0).stdout

    def _run(
        self, command: list[str], env: Mapping[str, str] | None, input: str | None, code: int | None
    ) -> subprocess.CompletedProcess[str]:
        reader, writer = os.pipe()
        threading.Thread(target=_feed, args=(writer, input or ""), daemon=True).start()
        with tempfile.TemporaryFile("a+") as stdout, tempfile.TemporaryFile("a+") as stderr:
            with os.fdopen(reader) as stdin:
                child = self._launch(
                    command, stdin=stdin, stdout=stdout, stderr=stderr, env=_environment(env), cwd=self._cwd
                )
            try:
                child.wait(300)
            finally:
                child.kill()
            stdout.seek(0)
            stderr.seek(0)
            done = subprocess.CompletedProcess(command, child.returncode, stdout.read(), stderr.read())
        assert code in (None, done.returncode), f"Exit code {done.returncode}:\n{done.stderr[-4000:]}"
        return done

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._started:
            process.kill()


def _feed(pipe: int, text: str) -> None:
    with suppress(BrokenPipeError), os.fdopen(pipe, "w") as file:
        file.write(text)


def _environment(extra: Mapping[str, str] | None) -> dict[str, str]:
    """The developer's own STREAM_NB_ settings must not send a test to their servers."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("STREAM_NB_")}
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)  # compiling anew would be much of each process's time
    return {**inherited, **(extra or {})}
