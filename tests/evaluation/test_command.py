import json
import random
from pathlib import Path

import pytest
from click.testing import CliRunner
from selectolax.lexbor import LexborHTMLParser

from stream_nb.cli import main

MARKUP = '<img src="x">$title\x1b[2J'


def run(*arguments, code=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def write(name, pairs):
    Path(name).write_text("".join(json.dumps({"text": t, "label": label}) + "\n" for t, label in pairs))


@pytest.fixture(autouse=True)
def learned(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("train.jsonl", [("win prize", "spam"), ("lunch noon", "ham")])
    run("learn", "train.jsonl")


def test_table_gives_figures_and_a_bad_row_is_reported_with_its_line():
    Path("test.csv").write_text("Text;Label\nwin;SPAM\nlunch;ham\nprize;ham\nnoon;\n")
    result = run("evaluate", "test.csv", "--json", "--rejects", "bad.jsonl", code=3)
    summary = json.loads(result.stdout)
    assert (summary["documents"], summary["accuracy"], summary["rejected"]) == (3, 2 / 3, 1)
    assert summary["confusion"] == {"ham": {"ham": 1, "spam": 1}, "spam": {"ham": 0, "spam": 1}}
    assert "test.csv, line 5" in result.stderr
    assert json.loads(Path("bad.jsonl").read_text())["line"] == 5

    lines = [line.split() for line in run("evaluate", "test.csv", code=3).stdout.splitlines()]
    assert ["Accuracy", "0.6667"] in lines
    assert ["ham", "1.000", "0.500", "0.667", "2"] in lines


def test_report_is_self_contained_and_users_text_stays_text():
    write("test.jsonl", [("win", "spam"), ("lunch", "spam"), ("win prize </td><script>1</script>", MARKUP)])
    assert "\x1b" not in run("evaluate", "test.jsonl", "--report", "r.html").stdout

    page = LexborHTMLParser(Path("r.html").read_text(encoding="utf-8"))
    assert page.css("script, img, link, [src], [href]") == []
    charts = [svg.attributes["aria-label"] for svg in page.css("svg")]
    assert charts == ["Threshold curve", "Reliability curve", "Confusion matrix"]
    cells = [cell.text() for cell in page.css(".mistakes td")]
    assert cells[:3] == ["win prize </td><script>1</script>", MARKUP, "spam"]
    assert cells[4:6] == ["3", "lunch"]
    assert [cell.text() for cell in page.css(".matrix .count")] == ["1", "1", "1"]


def test_progressive_leaves_the_store_alone_and_reports_many_classes():
    write("stream.jsonl", [(f"word{i % 77}", f"class {i % 77}") for i in range(3 * 77)])
    before = Path("stream-nb.db").read_bytes()
    options = ["--progressive", "--likelihood", "multinomial", "--step", "7", "--json", "--report", "r.html"]
    assert json.loads(run("evaluate", "stream.jsonl", *options).stdout)["accuracy"] == pytest.approx(2 / 3)
    assert len(LexborHTMLParser(Path("r.html").read_text(encoding="utf-8")).css(".matrix .hit")) == 77
    assert (
        json.loads(run("evaluate", "stream.jsonl", *options, "--label-delay", "231").stdout)["accuracy"] == 0
    )
    assert Path("stream-nb.db").read_bytes() == before


def test_each_threshold_in_the_report_gives_what_it_says_as_min_confidence():
    draw = random.Random(0)
    texts = [draw.choices(["win", "lunch"], k=draw.randint(1, 9)) for _ in range(600)]
    chances = [1 / (1 + 2 ** (words.count("lunch") - words.count("win"))) for words in texts]
    pairs = [
        (" ".join(w), "spam" if draw.random() < p else "ham") for w, p in zip(texts, chances, strict=True)
    ]
    write("test.jsonl", [*pairs, ("zebra", "ham")])
    options = "evaluate", "test.jsonl", "--likelihood", "multinomial", "--alpha", "1"
    run(*options, "--report", "r.html")
    page = LexborHTMLParser(Path("r.html").read_text(encoding="utf-8"))
    assert page.css_first("h2").text() == "Weakest classes"
    rows = [[cell.text() for cell in row.css("td")] for row in page.css(".thresholds tbody tr")]
    assert [row[0] for row in rows[:3]] == ["Any", "80%", "90%"]
    for wanted, threshold, *figures in rows[:3]:
        ok = json.loads(run(*options, "--min-confidence", threshold, "--json").stdout)["statuses"]["ok"]
        assert figures == [f"{ok['documents'] / 601:.1%}", f"{ok['accuracy']:.1%}", str(ok["documents"])]
        assert wanted == "Any" or 100 * ok["accuracy"] >= float(wanted[:-1])


@pytest.mark.parametrize(
    ("labels", "is_sorted"),
    [
        ("a" * 20 + "b" * 20, True),
        (("a" * 20 + "b" * 20 + "c" * 20) * 2, True),
        ("".join(letter * 3 for letter in "abcdefghij"), True),
        ("aababbabbbaaabababba" * 2, False),
        ("a" * 40 + "b", False),
    ],
)
def test_progressive_says_when_the_file_is_sorted_by_label(labels, is_sorted):
    write("stream.jsonl", [(f"word{label}", label) for label in labels])
    options = "--progressive", "--likelihood", "multinomial", "--step", "10", "--json", "--report", "r.html"
    said, page = run("evaluate", "stream.jsonl", *options).stderr, Path("r.html").read_text(encoding="utf-8")
    assert ("sorted by label" in said, "sorted by label" in page) == (is_sorted, is_sorted)
    assert "Learning curve" in page
    assert "sorted by label" not in run("evaluate", "stream.jsonl").output


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--label-delay", "5"], 2, "--label-delay needs --progressive"),
        (["--forget-after", "5"], 2, "--forget-after needs --progressive"),
        (["--progressive", "--forget-after", "30d"], 2, "takes dated records"),
        (["--progressive", "--remember", "30d"], 2, "takes a number of records"),
        (["--report", "train.jsonl"], 2, "ends in .html"),
        (["--report", "nowhere/r.html"], 2, "does not exist"),
        (["--model", "other"], 1, "no model 'other'"),
        (["--ngrams", "2"], 1, "ngrams"),
        (["--label-field", "topic"], 1, "--label-field"),
    ],
)
def test_mistake_gets_its_cause(arguments, code, message):
    assert message in run("evaluate", "train.jsonl", *arguments, code=code).stderr
