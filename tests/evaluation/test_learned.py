"""Records that a model has learned say nothing of how it does, so they are left out of its figures."""

import json

import pytest

from stream_nb import Classifier, StreamNBError
from stream_nb.core.settings import ModelOptions
from stream_nb.evaluation.compare import compare
from stream_nb.evaluation.runs import numbered
from stream_nb.formats.parsing import RecordParser
from stream_nb.store import open_store
from tests.models import lettered, made_up


def distinct(count, seed):
    """Each has a word of its own, by which a model that has learned it knows its label."""
    return [
        one | {"text": f"{one['text']} only{lettered(seed)}x{lettered(at)}"}
        for at, one in enumerate(made_up(count, seed=seed))
    ]


def renamed(records):
    return [one | {"id": f"other-{at}"} for at, one in enumerate(records)]


def unnamed(records):
    return [{name: value for name, value in one.items() if name != "id"} for one in records]


TRAIN, TEST = distinct(120, 1), distinct(40, 2)


@pytest.mark.parametrize("disguise", [list, renamed, unnamed])
def test_learned_records_are_left_out_and_counted_under_any_id(nb, disguise):
    nb.learn_many(TRAIN[:60] + unnamed(TRAIN[60:]))
    mixed, alone = nb.evaluate(disguise(TRAIN) + TEST), nb.evaluate(TEST)
    assert (mixed["learned"], mixed["documents"], mixed["confusion"]) == (120, 40, alone["confusion"])
    assert mixed["log_loss"] == pytest.approx(alone["log_loss"])
    with pytest.raises(StreamNBError, match="has learned all 120 of these records"):
        nb.evaluate(disguise(TRAIN))


def test_a_new_text_under_a_learned_id_and_a_retracted_text_are_tested(nb):
    nb.learn_many(TRAIN)
    nb.retract(TRAIN[0]["id"])
    figures = nb.evaluate([TRAIN[0], TEST[0] | {"id": TRAIN[1]["id"]}, TRAIN[2] | {"label": "z"}])
    assert (figures["documents"], figures["learned"]) == (2, 1)


def test_a_short_text_that_keeps_coming_is_tested_unless_it_is_the_learned_record(nb):
    def copies(text, name):
        return [{"id": f"{name}{at}", "text": text, "label": "a"} for at in range(3)]

    thanks, campaign = copies("many thanks", "t"), copies("w1 w2 w3 w4 w5 w6 w7 w8", "c")
    nb.learn_many(TRAIN + thanks + campaign)
    figures = nb.evaluate([*TEST, *renamed(thanks[:2]), thanks[2], *renamed(campaign)])
    assert (figures["documents"], figures["learned"]) == (42, 4)
    with pytest.raises(StreamNBError, match="has learned all 123"):
        nb.evaluate(unnamed(TRAIN + thanks))


def test_rows_of_a_few_categories_can_be_tested_although_all_have_been_seen(nb):
    rows = [{"categorical": {"size": "sml"[at % 3]}, "label": "abb"[at % 3]} for at in range(30)]
    nb.learn_many(rows)
    figures = nb.evaluate(rows[:9])
    assert (figures["documents"], figures["learned"], figures["accuracy"]) == (9, 0, 1)


def test_the_command_and_its_report_say_how_many_were_left_out(cli, tmp_path):
    train, mixed, report = tmp_path / "train.jsonl", tmp_path / "mixed.jsonl", tmp_path / "report.html"
    train.write_text("\n".join(map(json.dumps, TRAIN[:50])))
    mixed.write_text("\n".join(map(json.dumps, renamed(TRAIN[:7] + TEST))))
    cli.run("learn", str(train))
    notice = "Left out of the figures, as the model has learned them: 7."
    assert notice in cli.run("evaluate", str(mixed), "--report", str(report)).stdout
    assert notice in report.read_text()


def test_compare_leaves_out_what_either_model_has_learned(tmp_path):
    url = f"sqlite:///{tmp_path}/store.db"
    for name, records in ("one", TRAIN[:60]), ("other", TRAIN[40:]):
        with Classifier(url, name) as nb:
            nb.learn_many(records)

    def compared(records):
        with open_store(url, "one") as one, open_store(url, "other") as other:
            return compare(one, other, numbered(map(RecordParser().parse, records)), ModelOptions())

    notices = ["Left out of the figures, as one of the models has learned them: 120."]
    assert compared(renamed(TRAIN + TEST)) == compared(TEST) | {"learned": 120, "notices": notices}
    with pytest.raises(StreamNBError, match="have learned all 120"):
        compared(renamed(TRAIN))


@pytest.mark.parametrize("disguise", [renamed, unnamed])
def test_validation_leaves_out_what_the_model_has_learned(connect, disguise):
    nb = connect(layer="off")
    nb.learn_many(TRAIN)
    with pytest.raises(StreamNBError, match="there are 40, not counting 120 that it has learned"):
        nb.tune(validation=disguise(TRAIN + TEST))
