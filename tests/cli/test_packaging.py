"""The package works away from the checkout, with only what it ships and declares."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    hidden = ("STREAM_NB_", "PYTHON", "GIT_", "VIRTUAL_ENV")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


def uv(*arguments, cwd):
    return run(sys.executable, "-m", "uv", *arguments, cwd=cwd)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The sources as they are now, as a repository of their own."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "stream_nb", folder / "stream_nb")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = "git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Add the sources"]):
        run(*git, *step, cwd=folder)
    return folder


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_from_a_fresh_installation(repository, tmp_path, origin):
    requirement = f"git+{repository.as_uri()}"
    if origin == "wheel":
        uv("build", "--out-dir", "dist", "--python", sys.executable, repository, cwd=tmp_path)
        (requirement,) = tmp_path.glob("dist/*.whl")
    uv("venv", "--python", sys.executable, "env", cwd=tmp_path)
    uv("pip", "install", "--python", "env/bin/python", requirement, cwd=tmp_path)

    assert "drift" in run("env/bin/stream-nb", "demo", cwd=tmp_path).lower()
    (tmp_path / "a.csv").write_text("label,text,ts\nham,hello,4 Dec 2026\n")
    assert "Learned 1 record" in run("env/bin/stream-nb", "learn", "a.csv", cwd=tmp_path)
    (installed,) = tmp_path.glob("env/lib/*/site-packages/stream_nb")
    assert shipped(installed) == shipped(repository / "stream_nb")


def shipped(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}
