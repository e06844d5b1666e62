"""What only a real process shows: pipes, signals, terminals and imports."""

import fcntl
import json
import os
import pty
import select
import signal
import struct
import subprocess
import sys
import termios
from contextlib import contextmanager

import pytest

from tests.services import wait_until


def heed_ctrl_c():
    """A shell's background job ignores SIGINT, and its children would inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def started(*arguments, **streams):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
    command = [sys.executable, "-m", "stream_nb", *arguments]
    with subprocess.Popen(command, bufsize=0, preexec_fn=heed_ctrl_c, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def answer(process):
    assert select.select([process.stdout], [], [], 60)[0], "no answer while the pipe was open"
    return json.loads(process.stdout.readline())


def test_help_imports_nothing_heavy(nb):
    command = [sys.executable, "-X", "importtime", "-m", "stream_nb", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {
        "numpy",
        "scipy",
        "redis",
        "kafka",
        "starlette",
        "pyarrow",
        "prometheus_client",
        "tqdm",
    }
    assert "merge-labels" in done.stdout


@pytest.mark.parametrize(
    "parts",
    [
        [b'{"text": "prize"}\n\n', b'{"text": "meeting"}\n{"te'],
        [b"Inbox\nid,text\r\n1,prize\r\n", b'2,"meeting\nagain"\n3,"open'],
        [b'[{"text": "prize"}', b', {"text": "meeting"},'],
    ],
    ids=["jsonl", "csv", "array"],
)
def test_a_slow_pipe_is_answered_record_by_record_and_ctrl_c_ends_it_quietly(trained, parts):
    with started("tag", "-") as process:
        for part, label in zip(parts, ["spam", "ham"], strict=True):
            process.stdin.write(part)
            assert answer(process)["label"] == label
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert b"Traceback" not in (errors := process.stderr.read())
        assert b"Fatal" not in errors


def test_a_slow_pipe_is_learned_as_it_comes_and_later_bad_bytes_cost_one_row(nb, trained):
    with started("learn", "-", "--json") as process:
        process.stdin.write(b"label,text\nnew,hello\n")
        wait_until(lambda: "new" in nb.classes())
        output, errors = process.communicate("new,café\nnew,last".encode("latin-1"))
    assert (process.returncode, json.loads(output)["learned"]) == (3, 2)
    assert b"line 3" in errors
    assert b"--encoding" in errors


def test_a_steady_trickle_is_answered_before_a_batch_is_full(trained):
    with started("tag", "-") as process:
        process.stdin.write(b'{"text": "prize"}\n')
        answer(process)
        sent = 0
        while not select.select([process.stdout], [], [], 0.002)[0]:
            sent += process.stdin.write(b'{"text": "prize"}\n') > 0
        assert sent < 5000


def test_labels_survive_a_terminal_that_has_no_letters_for_them(nb, cli):
    nb("learn", nb.write("a.csv", "label,text\n垃圾,a\n正常,b\n"))
    assert "\\u5783" in cli.run("info", env={"PYTHONIOENCODING": "latin-1"}).stdout


def test_a_quick_pipe_is_checked_before_anything_is_learned(nb):
    with started("learn", "-") as process:
        _, errors = process.communicate(b"label,text\n" + b"ham,plain\n" * 3000 + b"ham,caf\xe9\n")
    assert (process.returncode, nb.json("models")) == (1, [])
    assert b"line 3002" in errors


@pytest.mark.parametrize("arguments", [("tag", "many.csv"), ("info",), ("tag", "--help")])
def test_a_closed_pipe_ends_the_command_in_silence(nb, trained, arguments):
    nb.write("many.csv", "text\n", "prize\n" * 6000)
    reader, writer = os.pipe()
    os.close(reader)
    with started(*arguments, stdout=writer) as process:
        os.close(writer)
        assert process.stderr.read() == b""
        assert process.wait(60) == 141


def test_a_terminal_gets_a_progress_bar_and_the_result_stays_clean(trained):
    terminal, device = pty.openpty()
    fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
    with started("tag", "-", stderr=device) as process:

        def bar_is_drawn():
            process.stdin.write(b'{"text": "prize"}\n')
            assert answer(process)["label"] == "spam"
            return select.select([terminal], [], [], 0)[0] and b"standard input" in os.read(terminal, 4096)

        wait_until(bar_is_drawn)
    os.close(device)
    os.close(terminal)
