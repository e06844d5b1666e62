"""What a release stored opens whole, on both stores. The release itself gives the expected results."""

import itertools
import json
import random

import pytest

from stream_nb.store import open_store
from tests.models import stored_table
from tests.services.jobs import jsonl
from tests.services.topics import Topics

pytestmark = pytest.mark.long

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


class Model:
    """One model, through one version's commands."""

    def __init__(self, cli, store, name):
        self.cli, self.store, self.name = cli, store, name

    def run(self, *arguments, records=(), code=0):
        where = "--store", self.store, "--model", self.name
        done = self.cli.run(*arguments, *where, input=jsonl(records), code=code)
        return done.stderr if code else done.stdout

    def lines(self, *arguments, records=()):
        return list(map(json.loads, self.run(*arguments, records=records).splitlines()))

    def json(self, *arguments, records=()):
        return json.loads(self.run(*arguments, "--json", records=records))

    def predictions(self):
        records, found = [ticket | {"id": None} for ticket in tickets(20, seed=3)], {}
        for likelihood in ("multinomial", "complement", "bernoulli", "snownlp"):
            options = "--likelihood", likelihood, "--output-format", "json", *FIELDS
            for at, answer in enumerate(self.lines("tag", "-", *options, records=records)):
                found[likelihood, at] = answer["oov_rate"]
                found |= {(likelihood, at, label): p for label, p in answer["probabilities"].items()}
        assert len(found) > 4 * 20 * 2
        return found


def like(old, new):
    """`new` without the keys that later versions have added."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: like(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(like, old, new))
    return new


def assert_refused(released, new):
    """Both the model and its snapshot, by name, and with nothing changed."""
    old, version = Model(released, new.store, new.name), new.json("info")["version"]
    new.run("export", "new.snapshot")
    for command in ("learn -", "tag -", "import new.snapshot --replace"):
        refusal = old.run(*command.split(), records=HISTORY[:1], code=1)
        assert f"Model {new.name!r} has storage format 3, which is newer" in refusal
    assert new.json("info")["version"] == version


def assert_same(old, new, *keys):
    was, now = old.json("info"), new.json("info")
    for info in (was, now):
        del info["ledger"]["oldest_age_seconds"]
    was["settings"]["remember"] = "all"  # in place of the default of that time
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
    features += "--remember", 1_000_000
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
    if through == "store":  # reading and tagging leave the way back open
        new.run("tag", "-", *FIELDS, records=tickets(5, seed=2))
        assert_same(Model(released, store_url, model_name), new)

    with (tmp_path / "history.jsonl").open("a") as file:
        file.write(jsonl(tickets(3, seed=4)))
    outcomes = [outcome for _, outcome in LATER]
    for model in (old, new):
        resumed = model.json("learn", "history.jsonl", *FIELDS, *features)
        assert (resumed["learned"], resumed["duplicates"]) == (3, 0)
        counts = model.json("learn", "-", *FIELDS, records=[record for record, _ in LATER])
        assert {name: n for name, n in counts.items() if n} == {
            name: outcomes.count(name) for name in outcomes
        }
    assert_same(old, new)
    assert_refused(released, new)


def test_a_new_model_is_refused(released, cli, store_url, model_name):
    (new := Model(cli, store_url, model_name)).run(
        "learn", "-", "--tokenizer-version", 1, records=HISTORY[:9]
    )
    assert_refused(released, new)


@pytest.mark.parametrize("release", ["1.0"])
def test_a_prior_that_was_stored_scaled_is_still_the_one_that_a_script_gives(released, cli, tmp_path):
    for version, record in zip((released, cli, cli), HISTORY, strict=False):
        model = Model(version, "sqlite:///a.db", "m")
        model.run("learn", "-", "--prior", "billing=0.1,account=0.3", records=[record])
    assert model.json("info")["documents"] == 3


@pytest.mark.parametrize("release", ["1.1"])
def test_history_and_other_generations_act_as_they_would_have(released, cli, store_url, model_name):
    def made(name):
        model = Model(released, store_url, name)
        learn = "learn", "-", "--meta-field", "agent"
        model.run(*learn, *FIELDS, "--keep-text", records=[one | {"agent": "ann"} for one in HISTORY[:60]])
        model.run("rebuild", "--stem", "english")
        model.run("promote")
        model.run(*learn, records=[one | {"agent": "bob"} for one in FEEDBACK[:10]])
        model.run("erase", "--id", "1-20", "--yes")
        model.run("rebuild", "--ngrams", 2)
        model.run(*learn, records=[{"id": "1-0", "label": "account", "ts": "2025-03-01", "agent": "eve"}])
        return name

    def assert_alike():
        was, now = (sorted(model.lines("records"), key=lambda one: one["id"]) for model in (old, new))
        assert like(was, now) == was != []
        assert new.predictions() == pytest.approx(old.predictions(), rel=1e-9)

    old, new = Model(released, store_url, made(f"{model_name}-copy")), Model(cli, store_url, made(model_name))
    assert_alike()
    for role in ("candidate", "previous"):
        was, now = (Model(one.cli, store_url, f"{one.name}@{role}").predictions() for one in (old, new))
        assert now == pytest.approx(was, rel=1e-9)
    for commands in (["promote"], ["revert --where agent=eve --yes", "rollback"]):
        for model, command in itertools.product((old, new), commands):
            model.run(*command.split())
        assert new.predictions() == pytest.approx(old.predictions(), rel=1e-9)
    assert new.json("learn", "-", records=[HISTORY[20]])["duplicates"] == 1
    assert new.json("verify")["ok"]


def test_workers_go_on_from_the_offsets_that_a_release_left(released, cli, brokers, store_url, model_name):
    """The records have no ids, so nothing hides one that is read twice."""
    records = [{"text": one["text"], "label": one["label"]} for one in HISTORY]
    with Topics(brokers) as topics, open_store(store_url, model_name) as store:
        topic, output = topics.create(partitions=2), topics.create()
        where = "--brokers", brokers, "--topic", topic, "--until-idle", 0
        for version, some in ((released, records[:40]), (cli, records[40:50])):
            model = Model(version, store_url, model_name)
            topics.send(topic, some)
            if version is cli:
                positions = stored_table(store, "positions")
                model.run("configure", "--alpha", 0.5)
                assert model.json("info")["format"] == 3
                assert stored_table(store, "positions") == positions != {}
            model.run("worker", "learn", *where)
            model.run("worker", "tag", *where, "--output-topic", output)
        assert (model.json("info")["documents"], len(topics.values(output))) == (50, 50)
        assert model.json("verify")["ok"]
