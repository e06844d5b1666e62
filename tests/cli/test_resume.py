import gzip
import json
import random
import sys
from collections import Counter
from pathlib import Path

import pytest

from stream_nb.core.errors import UnknownModel
from stream_nb.core.settings import FileOptions
from stream_nb.formats.files import RecordFile
from stream_nb.model.state import read_model
from stream_nb.store import open_store
from tests.services import Process

HEADER = "label,text\n"
ROWS = "ham,one\nspam,two\n"


def learned(nb, *arguments, code=0, **keywords):
    result = nb("learn", *arguments, "--json", code=code, **keywords)
    return json.loads(result.stdout)["learned"], result.stderr


def test_a_finished_file_is_skipped_with_a_notice_unless_again(nb, each_store):
    file = nb.write("a.csv", HEADER, ROWS)
    assert learned(nb, file) == (2, "")
    count, notice = learned(nb, file)
    assert count == 0
    assert "--again" in notice
    assert learned(nb, file, "--again") == (2, "")
    assert nb.classes() == {"ham": 2, "spam": 2}


OBJECTS = [{"text": f"w{n}", "label": "ab"[n % 2]} for n in range(5)]
FORMS = {
    "a.csv": lambda some: (HEADER + "".join(f"{o['label']},{o['text']}\n" for o in some)).encode(),
    "open.csv": lambda some: FORMS["a.csv"](some).rstrip(),
    "a.jsonl": lambda some: "\n".join(map(json.dumps, some)).encode(),
    "a.json": lambda some: json.dumps(some, indent=1).encode(),
    "a.csv.gz": lambda some: gzip.compress(FORMS["a.csv"](some)),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_grown_file_resumes(nb, name):
    for size, new in [(1, 1), (3, 2), (3, 0), (5, 2)]:
        Path(name).write_bytes(FORMS[name](OBJECTS[:size]))
        assert learned(nb, name)[0] == new
    assert nb.classes() == {"a": 3, "b": 2}


@pytest.mark.parametrize(
    "whole",
    [
        'text,label\none,ham\n"two,\nlines",spam\nthree words here,ham\n',
        '{"text":"one","label":"ham"}\n{"text":"two lines","label":"spam"}\n'
        '{"text":"three words here","label":"ham"}\n',
    ],
    ids=["csv", "jsonl"],
)
def test_a_file_learned_while_it_is_written_ends_as_if_learned_once(nb, whole):
    for end in [*range(whole.index("ham") + 3, len(whole), 2), len(whole)]:
        nb.write("log", whole[:end])
        nb("learn", "log", code=None)
    nb("learn", "log", "--model", "at-once")
    grown, at_once = nb.json("info"), nb.json("info", "--model", "at-once")
    assert nb.classes() == {"ham": 2, "spam": 1}
    assert (grown["classes"], grown["vocabulary"]) == (at_once["classes"], at_once["vocabulary"])


def test_a_file_saved_again_with_other_line_endings_is_the_same_file(nb):
    learned(nb, nb.write("a.csv", HEADER, ROWS))
    assert learned(nb, nb.write("a.csv", "\ufeff", (HEADER + ROWS + "\n").replace("\n", "\r\n")))[0] == 0


def test_a_moved_or_copied_file_is_recognised_and_resumes(nb):
    learned(nb, nb.write("a.csv", HEADER, ROWS))
    Path("a.csv").rename("moved.csv")
    count, notice = learned(nb, "moved.csv")
    assert count == 0
    assert "a.csv" in notice
    assert learned(nb, nb.write("copy.csv", HEADER, ROWS, "ham,three\n"))[0] == 1


def test_another_file_that_begins_alike_is_learned_whole_and_neither_twice(nb):
    files = nb.write("a.csv", HEADER, ROWS), nb.write("b.csv", HEADER, "ham,one\nspam,other\n")
    assert learned(nb, *files)[0] == 4
    assert learned(nb, *files)[0] == 0


def test_a_new_file_under_an_old_name_is_learned(nb):
    learned(nb, nb.write("today.csv", HEADER, ROWS))
    assert learned(nb, nb.write("today.csv", HEADER, "ham,three\n"))[0] == 1


@pytest.mark.parametrize(
    "edited", ["ham,one\nham,two\n", "spam,one\nspam,two\n", "ham,new\n" + ROWS, "ham,one\n"]
)
def test_an_edited_file_without_ids_is_refused_rather_than_counted_twice(nb, edited):
    learned(nb, nb.write("a.csv", HEADER, ROWS))
    assert "count twice" in nb.error("learn", nb.write("a.csv", HEADER, edited))
    assert nb.classes() == {"ham": 1, "spam": 1}


def test_an_edited_file_with_ids_corrects_the_model(nb):
    learned(nb, nb.write("a.csv", "id,label,text\n1,ham,one\n2,ham,two\n"))
    counts = nb.json("learn", nb.write("a.csv", "id,label,text\n1,ham,one\n2,spam,two\n"))
    assert (counts["duplicates"], counts["corrected"]) == (1, 1)


def test_the_same_short_feedback_may_be_given_again(nb):
    for number, label in enumerate(["ham", "spam", "ham"]):
        nb("learn", nb.write(f"{number}.jsonl", {"id": 7, "text": "hello", "label": label}))
    assert nb.classes() == {"ham": 1}


def test_other_fields_make_another_reading_of_the_file(nb):
    file = nb.write("a.csv", "label,title,body\nham,one,two\n")
    assert [learned(nb, file, "--text-field", field)[0] for field in ["title", "body", "TITLE"]] == [1, 1, 0]


@pytest.mark.parametrize(
    ("content", "identity"),
    [
        ("ID,Label,Text\n1,a,b\n", "[('--id-field', 0), ('--label-field', 1), ('--text-field', 2)]"),
        (
            '{"Text": "b", "label": "a"}',
            "[('--id-field', 'id'), ('--label-field', 'label'), ('--text-field', 'Text'), "
            "('--ts-field', 'ts')]",
        ),
    ],
)
def test_the_fields_of_a_file_are_spelled_as_in_the_positions_that_models_have_stored(nb, content, identity):
    assert identity in map(repr, RecordFile(nb.write("data", content), FileOptions()).layout.identities)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_need_not_be_utf_8(nb):
    file = nb.write("caf\udce9.csv", HEADER, ROWS)
    assert [learned(nb, file)[0] for _ in range(2)] == [2, 0]


def test_standard_input_never_resumes(nb):
    assert [learned(nb, "-", input=HEADER + ROWS)[0] for _ in range(2)] == [2, 2]


def test_a_dropped_model_learns_the_file_afresh(nb):
    learned(nb, nb.write("a.csv", HEADER, ROWS))
    nb("drop", "--yes")
    assert learned(nb, "a.csv")[0] == 2


@pytest.fixture
def large(nb):
    """A file without ids, so that only its position prevents counting twice; and the counts that it holds."""
    chance, documents, tokens = random.Random(0), Counter(), Counter()
    rows = [
        (chance.choice("abc"), [f"w{chance.randrange(3000)}" for _ in range(n % 9)]) for n in range(60_000)
    ]
    for label, words in rows:
        documents[label] += 1
        tokens[label] += len(words)
    nb.write("large.csv", HEADER, *(f"{label},{' '.join(words)}\n" for label, words in rows))
    return {label: {"documents": documents[label], "tokens": tokens[label]} for label in documents}


# The kill comes at any moment after the first commit. The third is the last, so it is never too late.
NEVER_FINISHES = """
import itertools, time
from stream_nb.cli import main
from stream_nb.engine.files import FileLearning
commits = itertools.count(1)
committed = FileLearning.committed
FileLearning.committed = lambda *given: time.sleep(600) if next(commits) == 3 else committed(*given)
main()
"""


@pytest.mark.slow
def test_killing_learn_in_the_middle_of_a_file_and_running_it_again_gives_exact_counts(nb, each_store, large):
    with open_store(each_store[1], each_store[3]) as store:
        seen = 0
        for _ in range(2):
            with Process(
                [sys.executable, "-c", NEVER_FINISHES, "learn", "large.csv", *each_store]
            ) as process:
                process.wait_for(lambda: read_model(store).documents.sum() > seen, ignoring=UnknownModel)  # noqa: B023
                process.kill()
            seen = read_model(store).documents.sum()
            assert 0 < seen < 60_000
    assert "Resuming large.csv" in learned(nb, "large.csv")[1]
    assert nb.json("info")["classes"] == large
    nb("verify")


def test_two_runs_on_one_file_count_it_once_between_them(nb, cli, each_store, large):
    processes = [cli.start("learn", "large.csv", "--layer", "off", *each_store) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert nb.json("info")["classes"] == large


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_file_resumes_wherever_its_position_falls_among_the_chunks(nb, monkeypatch, name):
    monkeypatch.setattr("stream_nb.formats.files.text._CHUNK", 70)
    objects = [{"text": f"word{n}", "label": "ab"[n % 2]} for n in range(18)]
    for size in range(1, 19):
        Path(name).write_bytes(FORMS[name](objects[:size]))
        assert learned(nb, name)[0] == 1
