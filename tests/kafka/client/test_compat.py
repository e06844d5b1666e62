"""kafka-python stays behind one package, and its private parts behind one file."""

import re
import shutil
from pathlib import Path

import kafka

import stream_nb
from tests.kafka.rig import batch_fit, jsonl, records
from tests.services import free_port

PACKAGE = Path(stream_nb.__file__).parent
# What `compat` reaches for, each as a pattern in kafka-python's source.
PRIVATE = [
    r"(?<=\.)transport(?= import)",
    r"(?<=\.)_coordinator\b",
    r"\bkafka_client\b",
    "Bootstrap connection",
]


def files_with(pattern):
    found = [path for path in PACKAGE.rglob("*.py") if re.search(pattern, path.read_text(), re.MULTILINE)]
    return [path.relative_to(PACKAGE) for path in found]


def test_only_one_package_imports_it_and_only_one_file_its_private_parts():
    assert {path.parent for path in files_with(r"^\s*(from|import) kafka\b")} == {Path("kafka/client")}
    assert files_with("|".join([*PRIVATE, r"kafka\.net"])) == [Path("kafka/client/compat.py")]


def test_every_command_works_on_a_copy_whose_private_parts_have_other_names(rig, tmp_path):
    copy = tmp_path / "library" / "kafka"
    shutil.copytree(Path(kafka.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "net" / "transport.py").rename(copy / "net" / "transport_moved.py")
    renamed = dict.fromkeys(PRIVATE, 0)
    for path in copy.rglob("*.py"):
        source = path.read_text()
        for pattern in PRIVATE:
            source, count = re.subn(pattern, r"\g<0>_moved", source)
            renamed[pattern] += count
        path.write_text(source)
    assert all(renamed.values())
    env, topic = {"PYTHONPATH": f"{copy.parent}:{PACKAGE.parent}"}, rig.model

    rig.cli.run("publish", "-", "--brokers", rig.brokers, "--topic", topic, input=jsonl(records(4)), env=env)
    rig.drain("learn", topic, env=env)
    assert rig.counts() == batch_fit(records(4))
    assert "Error" not in rig.drain("tag", topic, "--exactly-once", "--log-level", "debug", env=env)
    assert len(rig.topics.read(f"{topic}.out")) == 4

    # The cause of a failed connection is one of the niceties that are lost.
    rig.brokers = f"127.0.0.1:{free_port()}"
    log = rig.drain("learn", topic, "--kafka-option", "bootstrap_timeout_ms=300", code=1, env=env)
    assert f"Cannot reach Kafka at {rig.brokers} (no answer)" in log
