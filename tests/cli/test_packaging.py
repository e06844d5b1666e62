"""The package works away from the checkout, with only what it ships and declares."""

import shutil
import sys
import tomllib

import pytest

from tests.extras import JOBS, outcomes
from tests.services.installations import run, uv
from tests.services.programs import ROOT
from tests.writers import WRITERS

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The sources as they are now, as a repository of their own."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "stream_nb", folder / "stream_nb", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = "git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Add the sources"]):
        run(*git, *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--out-dir", folder, "--python", sys.executable, repository, cwd=folder)
    (built,) = folder.glob("*.whl")
    return built


def test_a_git_url_installs_the_same_code_requirements_and_command_as_the_wheel(repository, wheel, tmp_path):
    def installed(folder, requirement):
        only_it = "--no-deps", "--target", folder, "--python", sys.executable
        uv("pip", "install", *only_it, f"stream-nb @ {requirement}", cwd=tmp_path)
        patterns = "stream_nb/**/*.*", "*.dist-info/METADATA", "*.dist-info/entry_points.txt"
        return [{path.relative_to(folder): path.read_bytes() for path in folder.glob(p)} for p in patterns]

    from_git = installed(tmp_path / "git", f"git+{repository.as_uri()}")
    assert all(from_git)
    assert from_git == installed(tmp_path / "wheel", wheel.as_uri())


def test_a_fresh_installation_does_its_job_without_the_extras_and_then_with_them(repository, wheel, tmp_path):
    requirement = wheel.as_uri()
    uv("venv", "--python", sys.executable, "env", cwd=tmp_path)
    uv("pip", "install", "--python", "env/bin/python", f"stream-nb @ {requirement}", cwd=tmp_path)

    assert "drift" in run("env/bin/stream-nb", "demo", cwd=tmp_path).lower()
    (tmp_path / "a.csv").write_text("label,text,ts\nham,hello,4 Dec 2026\n")
    assert "Learned 1 record" in run("env/bin/stream-nb", "learn", "a.csv", cwd=tmp_path)
    (installed,) = tmp_path.glob("env/lib/*/site-packages/stream_nb")
    assert shipped(installed) == shipped(repository / "stream_nb")
    for kind in ("parquet", "xlsx"):
        (tmp_path / kind).write_bytes(WRITERS[kind]([{"text": "win a prize", "label": "spam"}]))
    assert "Learned 2 records" in run("env/bin/stream-nb", "learn", "parquet", "xlsx", cwd=tmp_path)

    missing = outcomes(["env/bin/python"], ["arrow", *JOBS], tmp_path)
    assert missing.pop("arrow") == "spam"
    assert {extra: message.partition(" Run: ")[2] for extra, message in missing.items()} == {
        extra: f"pip install 'stream-nb[{extra}]'" for extra in JOBS
    }
    with_extras = f"stream-nb[{','.join(JOBS)}] @ {requirement}"
    uv("pip", "install", "--python", "env/bin/python", with_extras, cwd=tmp_path)
    assert outcomes(["env/bin/python"], list(JOBS), tmp_path) == dict.fromkeys(JOBS, "spam")


def test_every_extra_has_a_job():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert extras.keys() - {"test", "bench"} == JOBS.keys()


def shipped(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}
