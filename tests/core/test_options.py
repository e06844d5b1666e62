"""One declaration gives an option to every entrance."""

import inspect
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stream_nb
from stream_nb import Classifier
from stream_nb.core.options import Group
from stream_nb.core.settings import INPUT_OPTIONS, LIMIT_OPTIONS, STORED_OPTIONS
from tests.core import reference

DECLARATION = """    caution: Annotated[int, _scoring("How wary to be.", read_whole, "N")] = 3\n"""
USE = """
import inspect, json, pickle
from click.testing import CliRunner
from stream_nb import Classifier, InvalidSetting, river, sklearn
from stream_nb.cli import main
from tests.core import reference

def run(line, code=0, **env):
    result = CliRunner().invoke(main, line.split(), env=env)
    assert result.exit_code == code, result.output
    return result.output

def stored(line, **env):
    return json.loads(run(f"{line} --json", **env))["settings"]["caution"]

open("nb.toml", "w").write("caution = 6")
assert stored("create") == 3
assert stored("configure --caution 4") == 4
assert stored("configure", STREAM_NB_CAUTION="5") == 5
assert stored("configure --config nb.toml") == 6
assert "caution 6" in run("info")
assert "a whole number" in run("tag --text hi --caution much", code=2)
for command in ("learn", "tag", "evaluate", "compare", "drift", "serve", "worker learn", "worker tag"):
    assert "How wary to be." in run(f"{command} --help"), command

own = pickle.loads(pickle.dumps(Classifier("sqlite:///stream-nb.db", caution=7)))
assert (own.info()["settings"]["caution"], own._engine.options.scoring.values.caution) == (6, 7)
assert own.configure(caution="8")["settings"]["caution"] == 8
assert "caution" in inspect.signature(Classifier).parameters
fitted = sklearn.StreamNBClassifier().set_params(caution=9).fit(["a", "b"], [1, 2])
assert fitted.classifier_.info()["settings"]["caution"] == 9
assert river.StreamNBClassifier(caution=10).classifier.info()["settings"]["caution"] == 10
assert "| `--caution N` | 3 | How wary to be. |" in reference.with_current_tables(reference.PAGE.read_text())
"""


@pytest.mark.slow
def test_a_new_scoring_option_needs_only_its_declaration(tmp_path):
    package = Path(stream_nb.__file__).parent
    settings = shutil.copytree(package, tmp_path / package.name) / "core" / "settings.py"
    settings.write_text(
        settings.read_text().replace("    layer: Annotated[", DECLARATION + "    layer: Annotated[")
    )
    env = {name: value for name, value in os.environ.items() if not name.startswith("STREAM_NB_")}
    env["PYTHONPATH"] = os.pathsep.join(map(str, (tmp_path, package.parent)))
    done = subprocess.run(
        [sys.executable, "-c", USE], cwd=tmp_path, env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr


def test_the_manuals_tables_are_current():
    page = reference.PAGE.read_text("utf-8")
    assert page == reference.with_current_tables(page), "Run `python -m tests.core.reference`."
    assert [group for group in Group if reference.table(group) not in page] == [Group.KAFKA]  # told in words


def test_python_lists_its_options_and_names_a_mistyped_one():
    assert inspect.signature(Classifier).parameters.keys() >= {
        *INPUT_OPTIONS,
        *STORED_OPTIONS,
        *LIMIT_OPTIONS,
    }
    with pytest.raises(TypeError, match=r"'ngram'.* ngrams"):
        Classifier(ngram=2)
    with Classifier() as nb, pytest.raises(TypeError, match="'alpha'"):
        nb.rebuild(alpha=2)
