"""The package works away from the checkout, with only what it ships and declares."""

import shutil
import sys

import pytest

from tests.services.installations import run, uv
from tests.services.programs import ROOT

pytestmark = pytest.mark.slow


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
