"""What makes the suite quick: commands that are forked, and servers that its processes share."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from tests.services import Cli, Process, wait_until
from tests.services.forked import Fork
from tests.services.jobs import Job
from tests.services.process import listening
from tests.services.programs import ROOT
from tests.services.shared import address_of, sharing

pytestmark = pytest.mark.slow


def test_a_forked_command_does_what_a_fresh_one_does(cli, tmp_path):
    (tmp_path / "fresh").mkdir()
    rows = "label,text\nspam,prize\n,no label\nham,会议\n"
    forked, fresh = (
        runner.run("learn", "-", input=rows, env={"STREAM_NB_MODEL": "m"}, code=3)
        for runner in (cli, Cli(tmp_path / "fresh"))
    )
    assert forked.stdout.startswith("Learned 2 records")
    assert (forked.stdout, forked.stderr) == (fresh.stdout, fresh.stderr)
    assert "spam" in cli.run("info", "--model", "m").stdout
    assert (tmp_path / "stream-nb.db").exists()


def test_a_fork_takes_signals_and_a_variable_that_python_reads_gets_a_fresh_process(cli):
    stopped, killed = (Job(cli, "serve").process for _ in range(2))
    assert isinstance(stopped._child, Fork)
    killed.kill()
    assert (stopped.stop(), killed.wait()) == (0, -signal.SIGKILL)
    assert isinstance(cli.start("--version", env={"PYTHONUTF8": "0"})._child, subprocess.Popen)


def test_a_shared_server_starts_once_and_stops_with_the_run():
    asking = "import sys; from tests.services.shared import *; print(address_of('redis', sys.argv[1]))"
    with sharing() as folder, ThreadPoolExecutor() as pool:
        other = pool.submit(Cli(ROOT).run_python, asking, folder)
        url = address_of("redis", folder)
        assert other.result().strip() == url
        with redis.from_url(url) as client:
            assert client.ping()
    assert not listening(int(url.rpartition(":")[2]))


def test_a_shared_server_stops_when_the_run_is_killed():
    program = (
        "import signal; from tests.services.shared import *\n"
        "with sharing() as folder: print(address_of('redis', folder), flush=True); signal.pause()"
    )
    with Process([sys.executable, "-c", program], cwd=ROOT) as run:
        run.wait_for_output("redis://")
        port = int(run.output.rpartition(":")[2])
        assert listening(port)
    wait_until(lambda: not listening(port), "Redis to stop")
