"""What the release stored opens whole, on both stores. The release itself gives the expected results."""

import json
import random

import pytest

from tests.services.jobs import jsonl

WORDS = {
    "billing": "card charged twice refund invoice payment 退款",
    "account": "password login locked reset the email",
    "payments": "card declined payment transfer bank",
}
FIELDS = "--numeric-field", "amount", "--categorical-field", "via"


def tickets(count, seed):
    draw = random.Random(seed)
    for at in range(count):
        label = draw.choice(list(WORDS))
        words = draw.choices(WORDS[label].split(), k=3) + draw.choices(" ".join(WORDS.values()).split(), k=3)
        yield {
            "id": f"{seed}-{at}",
            "text": " ".join(words),
            "label": label,
            "ts": "2025-01-01",
            "amount": round(draw.gauss(len(label), 3), 2),
            "via": draw.choice(["chat", "email", "phone"]),
        }


HISTORY = list(tickets(150, seed=1))
FEEDBACK = [
    *({"id": f"1-{at}", "label": "fraud", "ts": "2025-02-01"} for at in range(10)),
    *({"id": f"1-{at}", "retract": True, "ts": "2025-02-01"} for at in range(10, 15)),
    {"id": "guess", "text": "bank transfer", "label": "account", "label_source": "auto"},
    {"id": "counted", "tokens": ["New York"], "counts": {"card": 70_000}, "label": 7},
    {"text": "a record without an id", "label": "billing"},
]
# Each needs something that the release stored: a ledger entry, a retraction, an alias or an awaiting message.
LATER = [
    ({"id": "1-0", "label": "billing", "ts": "2025-01-15"}, "duplicates"),
    (HISTORY[10], "duplicates"),
    (HISTORY[20], "duplicates"),
    ({"id": "1-1", "label": "payments", "ts": "2025-03-01"}, "corrected"),
    ({"id": "guess", "label": "fraud", "ts": "2020-01-01"}, "corrected"),
    ({"id": "1-30", "retract": True}, "retracted"),
    ({"id": "counted", "retract": True}, "retracted"),
    *(({"id": f"2-{at}", "label": "account"}, "learned") for at in range(5)),
]
PREDICT = """
import json, sys
from stream_nb import Classifier

store, model, records = sys.argv[1:]
fields, found = {"numeric_field": "amount", "categorical_field": "via"}, {}
for likelihood in ("multinomial", "complement", "bernoulli", "snownlp"):
    with Classifier(store, model, likelihood=likelihood, **fields) as nb:
        for at, prediction in enumerate(nb.tag_many(json.loads(records))):
            found[f"{likelihood} {at} OOV"] = prediction.oov_rate
            found |= {f"{likelihood} {at} {label!r}": p for label, p in prediction.probabilities.items()}
print(json.dumps(found))
"""


class Model:
    """One model, through one version's commands."""

    def __init__(self, cli, store, name):
        self.cli, self.store, self.name = cli, store, name

    def run(self, *arguments, records=()):
        return self.cli.run(
            *arguments, "--store", self.store, "--model", self.name, input=jsonl(records)
        ).stdout

    def json(self, *arguments, records=()):
        return json.loads(self.run(*arguments, "--json", records=records))

    def predictions(self):
        records = [ticket | {"id": None} for ticket in tickets(20, seed=3)]
        return json.loads(self.cli.run_python(PREDICT, self.store, self.name, json.dumps(records)))


def like(old, new):
    """`new` without the keys that later versions have added."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: like(old[key], new[key]) for key in old if key in new}
    return new


def assert_same(old, new, *keys):
    was, now = old.json("info"), new.json("info")
    for info in (was, now):
        del info["ledger"]["oldest_age_seconds"]
    assert now["classes"].keys() == was["classes"].keys()
    for key in ("documents", "vocabulary", "classes", "settings", "ledger", "fields", "aliases", *keys):
        assert like(was[key], now[key]) == was[key], key
    assert new.predictions() == pytest.approx(old.predictions(), rel=1e-9)
    assert new.json("verify")["ok"]


@pytest.mark.parametrize("through", ["store", "snapshot"])
def test_a_released_model_opens_whole_and_goes_on_learning(
    released, cli, store_url, model_name, tmp_path, through
):
    (tmp_path / "history.jsonl").write_text(jsonl(HISTORY))
    old = Model(released, store_url, model_name)
    features = "--ngrams", 2, "--stem", "english", "--stop-words", "en", "--await-labels", "7d"
    old.run("learn", "history.jsonl", *FIELDS, *features)
    old.run("learn", "-", records=FEEDBACK)
    old.run("merge-labels", "payments", "billing")
    old.run("tag", "-", *FIELDS, records=tickets(5, seed=2))
    old.run("export", "old.snapshot")

    # From here each version has a copy, so that both can be given the same feedback.
    copy = f"{model_name}-copy"
    if through == "store":
        old, new = Model(released, store_url, copy), Model(cli, store_url, model_name)
        old.run("import", "old.snapshot")
    else:
        new = Model(cli, store_url, copy)
        new.run("import", "old.snapshot")
    assert_same(old, new, "scoring", "tuning")

    with (tmp_path / "history.jsonl").open("a") as file:
        file.write(jsonl(tickets(3, seed=4)))
    outcomes = [outcome for _, outcome in LATER]
    for model in (old, new):
        resumed = model.json("learn", "history.jsonl", *FIELDS)
        assert (resumed["learned"], resumed["duplicates"]) == (3, 0)
        counts = model.json("learn", "-", *FIELDS, records=[record for record, _ in LATER])
        assert {name: n for name, n in counts.items() if n} == {
            name: outcomes.count(name) for name in outcomes
        }
    assert_same(old, new)


def test_the_release_shares_a_new_model_only_if_it_has_tokenizer_version_1(
    released, cli, store_url, model_name
):
    old, new = (Model(version, store_url, model_name) for version in (released, cli))
    new.run("create", "--tokenizer-version", 1)
    new.run("learn", "-", records=[{"text": "b o n u s", "label": "spam"}])
    old.run("learn", "-", records=[{"text": "s u n", "label": "ham"}])  # a new class rewrites the settings
    info = new.json("info")
    assert (info["format"], info["settings"]["tokenizer_version"], info["vocabulary"]) == (1, 1, 5)

    new.run("drop", "--yes")
    new.run("create")
    refused = released.run("info", "--store", store_url, "--model", model_name, code=1)
    assert "storage format 2, which is newer" in refused.stderr


def test_the_release_refuses_a_model_once_it_has_a_weighted_record(released, cli, store_url, model_name):
    old, new = Model(released, store_url, model_name), Model(cli, store_url, model_name)
    old.run("learn", "-", records=HISTORY[:5])
    new.run("learn", "-", "--weight-field", "n", records=[HISTORY[5] | {"n": 1}])
    assert old.json("info")["documents"] == 6
    new.run("learn", "-", "--weight-field", "n", records=[HISTORY[6] | {"n": 2}])
    retraction = jsonl([{"id": "1-6", "retract": True}])
    refusal = released.run(
        "learn", "-", "--store", store_url, "--model", model_name, input=retraction, code=1
    )
    assert f"Model {model_name!r} has storage format 2" in refusal.stderr
    assert new.json("info")["documents"] == 8
