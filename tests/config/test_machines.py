"""The tests' set-up and the scripts work on macOS, with conda-forge's programs, and in a CRLF checkout."""

import shutil
import sys

import pytest

from tests.services import Certificates, installations, programs
from tests.services.installations import run
from tests.services.programs import ROOT


@pytest.fixture
def provide(tmp_path, monkeypatch):
    """A machine with no programs, and a way to give it a shell script as one."""

    def provide(name, script="", folder="bin"):
        path = tmp_path / folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return str(path)

    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.delenv("TEST_QUICK", raising=False)
    monkeypatch.setattr(programs, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(programs, "program", programs.program.__wrapped__)
    return provide


def test_homebrew_installs_java_where_macos_has_only_its_placeholder(provide, tmp_path):
    provide("java", "echo 'Unable to locate a Java Runtime.'; exit 1")
    provide("java", folder="download/openjdk/bin")
    provide("brew", f'[ "$*" = "install openjdk" ] && /bin/mv "{tmp_path}/download" "{tmp_path}/opt"')
    assert programs.program("java") == str(tmp_path / "opt/openjdk/bin/java")


def test_compose_is_found_as_a_plugin_or_by_itself(provide):
    docker = provide("docker", '[ "$1" = compose ]')
    assert programs.compose_command() == [docker, "compose"]
    provide("docker", "exit 1")
    by_itself = provide("docker-compose")
    assert programs.compose_command() == [by_itself]


def test_a_missing_promtool_skips_with_the_reason_and_fails_in_ci(provide, monkeypatch):
    provide("micromamba")
    with pytest.raises(pytest.skip.Exception, match=r"promtool is missing.*not from conda-forge"):
        programs.program("promtool")
    monkeypatch.setenv("CI", "1")
    with pytest.raises(pytest.fail.Exception, match="promtool is missing"):
        programs.program("promtool")


def test_certificates_need_no_openssl_program(provide, tmp_path):
    assert "BEGIN PRIVATE KEY" in Certificates(tmp_path).key.read_text()


def test_the_demo_feed_needs_no_gnu_tools(provide, tmp_path):
    provide("cat", 'exec /bin/cat "$@"')
    provide("python", f'exec "{sys.executable}" "$@"')
    provide("stream-nb", f'[ "$2" != - ] || cat >> "{tmp_path}/published"')
    samples = ROOT / "stream_nb/demo/samples"
    run("/bin/bash", ROOT / "config/demo-feed.sh", samples, cwd=tmp_path)
    lines = (tmp_path / "published").read_bytes().splitlines()
    assert len(lines) == 48_000
    assert set(lines[:6000]) == set((samples / "traffic.jsonl").read_bytes().splitlines())


def test_a_checkout_that_asks_for_crlf_keeps_scripts_and_stored_models_as_they_are(tmp_path):
    files = [
        ".gitattributes",
        ".ci/run",
        "Makefile",
        "config/demo-feed.sh",
        "tests/fixtures/format-1.snapshot",
    ]
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    for step in (["init"], ["add", "."], ["checkout-index", "--all", "--prefix=out/"]):
        run("git", "-c", "core.autocrlf=true", *step, cwd=tmp_path)
    for name in files:
        assert (tmp_path / "out" / name).read_bytes() == (ROOT / name).read_bytes(), name


def test_a_copy_without_history_skips_the_release_with_the_reason_and_fails_in_ci(tmp_path, monkeypatch):
    run("git", "init", cwd=tmp_path)
    monkeypatch.setattr(installations, "ROOT", tmp_path)
    for ci, outcome in (("", pytest.skip.Exception), ("1", pytest.fail.Exception)):
        monkeypatch.setenv("CI", ci)
        with pytest.raises(outcome, match="no git history"):
            installations.released_python.__wrapped__()
