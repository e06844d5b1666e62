"""What would otherwise go wrong in silence."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

UNSEEN = "label,text\nspam,prize\nham,project\n"


@pytest.mark.parametrize("share", [0.001, 0.99])
def test_a_prior_for_one_class_leaves_the_rest_to_the_others(nb, trained, share):
    nb("learn", nb.write("more.csv", "label,text\nnews,vote\n"))
    (answer,) = nb.lines("tag", "--text", "unheard", "--prior", f"spam={share}")
    rest = 1 - share
    assert answer["probabilities"] == pytest.approx({"spam": share, "ham": rest * 2 / 3, "news": rest / 3})


@pytest.mark.parametrize("command", [["tag", "--text", "a"], ["configure"], ["evaluate", "test.csv"]])
def test_a_prior_for_a_class_that_does_not_exist_is_named(nb, trained, command):
    nb.write("test.csv", UNSEEN)
    assert "The prior names 'spm'" in nb(*command, "--prior", "spm=0.5,ham=0.5").stderr
    assert "no effect" in nb(*command, "--prior", "spam=3").stderr
    assert nb(*command, "--prior", "SPAM=0.5,ham=0.5").stderr == ""


def test_learning_names_a_prior_that_fits_no_class(nb, trained):
    result = nb("learn", "train.csv", "--model", "new", "--prior", "spm=0.5")
    assert result.stderr.count("The prior names 'spm'") == 1


def test_a_prior_with_other_shares_does_not_agree_with_the_stored_one(nb, trained):
    nb("configure", "--prior", "spam=0.5,ham=0.5")
    assert "has prior=" in nb.error("learn", "train.csv", "--prior", "spam=0.2,ham=0.2")


def test_an_option_given_twice_gets_a_warning(nb, trained):
    result = nb("tag", "--text", "a", "--text", "b", "--model", "other", "--model=default")
    assert result.stderr == "Warning: --model is given 2 times. Only the last one counts.\n"
    assert json.loads(result.stdout.splitlines()[0])["model"] == "default"
    assert "--topic is given 2 times" in nb("worker", "learn", "--topic", "a", "--topic", "b", code=2).stderr


def test_the_report_is_written_although_nobody_reads_the_output(nb, trained):
    Path("r.html").write_text("old")
    closed, pipe = os.pipe()
    os.close(closed)
    command = [
        sys.executable,
        "-m",
        "stream_nb",
        "evaluate",
        nb.write("test.csv", UNSEEN),
        "--report",
        "r.html",
    ]
    code = subprocess.run(command, stdout=pipe, stderr=pipe).returncode
    os.close(pipe)
    assert (code, "Confusion" in Path("r.html").read_text()) == (141, True)
