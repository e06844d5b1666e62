import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from stream_nb.cli import main


class Shell:
    """Runs commands in this process, which is quicker than starting one. `code=None` allows rejects."""

    def __call__(self, *arguments, code=0, **keywords):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **keywords)
        assert result.exit_code == code or (code is None and result.exit_code in (0, 3)), result.output
        return result

    def json(self, *arguments, **keywords):
        return json.loads(self(*arguments, "--json", **keywords).stdout)

    def lines(self, *arguments, **keywords):
        return [json.loads(line) for line in self(*arguments, **keywords).stdout.splitlines()]

    def error(self, *arguments, code=1, **keywords):
        """The one line of a command that fails."""
        result = self(*arguments, code=code, **keywords)
        assert result.stdout == ""
        (line,) = result.stderr.splitlines()
        assert line.startswith("Error: ")
        return line

    def classes(self):
        return {label: one["documents"] for label, one in self.json("info")["classes"].items()}

    def write(self, name, *parts, mode="w"):
        """Text as it is, and anything else as a line of JSON."""
        with Path(name).open(mode, encoding="utf-8", newline="") as file:
            file.writelines(part if isinstance(part, str) else json.dumps(part) + "\n" for part in parts)
        return name


@pytest.fixture
def nb(tmp_path, monkeypatch):
    """The command, in an empty directory and with no settings in the environment."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("STREAM_NB_")]:
        monkeypatch.delenv(name)
    return Shell()


@pytest.fixture
def each_store(nb, store_url, model_name, monkeypatch):
    """Points `nb` at each backend in turn, and gives the flags that point a process there."""
    monkeypatch.setenv("STREAM_NB_STORE", store_url)
    monkeypatch.setenv("STREAM_NB_MODEL", model_name)
    return "--store", store_url, "--model", model_name


@pytest.fixture
def trained(nb):
    """A textbook model under which "prize offer" is spam with a probability of 12/13."""
    rows = "spam,offer offer prize\nspam,offer prize\nham,meeting project\nham,meeting meeting project\n"
    nb("learn", nb.write("train.csv", "label,text\n", rows), "--likelihood", "multinomial")
