import re

import httpx
import pytest
from click import unstyle
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from stream_nb.core.settings import Choices
from stream_nb.demo import tickets
from stream_nb.demo.tour import Tour
from stream_nb.lifecycle.configure import configure_model
from stream_nb.text.v2.tokenizer import tokenize

ANSWER = re.compile(r"^ +(\w+) +(\d+)%  (.+)$", re.MULTILINE)


def test_no_sample_is_both_learned_and_tested():
    texts = [record.text for name in ("history", "traffic", "wave") for record in tickets.load(name)]
    assert len(set(texts)) == len(texts)


def test_tour_tells_its_story_and_leaves_the_users_things_alone(cli, tmp_path):
    (tmp_path / "stream-nb.db").write_text("not even a database")
    output = cli.run("demo", env={"STREAM_NB_STORE": "sqlite:///other.db"}).stdout

    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "stream-nb.db": "not even a database"
    }
    assert "model-labelled" in output
    assert "\x1b" not in output
    correct, drift, new_class, review, audit, several = re.split(r"^\d\. ", output, flags=re.MULTILINE)[4:]
    assert "billing" in several and "delivery" in several
    wrong, corrected, retracted = ANSWER.findall(correct)
    assert wrong == retracted
    assert f'"label": "{corrected[0]}"' in correct
    assert corrected[0] != wrong[0]
    states = re.findall(r"(stable|drift) +(stable|drift)", drift)
    assert [ratios for ratios, _ in states] == ["stable", "stable", "drift", "drift"]
    assert [oov for _, oov in states] == ["stable", "stable", "stable", "drift"]
    assert "└ delivery went from" in drift
    assert "scam" in drift.partition("new words:")[2]
    assert [label == "scam" for label, _, _ in ANSWER.findall(new_class)] == [False, True]
    before, after = map(int, re.findall(r"(\d+) of 80 are ok", review))
    assert after > before
    assert "This stranger is unfamiliar" in review
    among_picked, among_others = map(int, re.search(r"had (\d+) of those wrong, and (\d+)", review).groups())
    assert among_picked > among_others
    assert all(record.text in audit for record in tickets.MISLABELLED)


def test_tours_figures_are_the_models_own():
    history, traffic = tickets.load("history"), tickets.load("traffic")
    vectorizer = CountVectorizer(analyzer=tokenize)
    oracle = MultinomialNB().fit(
        vectorizer.fit_transform(r.text for r in history), [r.label for r in history]
    )
    accuracy = oracle.score(vectorizer.transform(r.text for r in traffic), [r.label for r in traffic])

    with tickets.trained_store("tickets") as store:
        configure_model(store, Choices.of({"likelihood": "multinomial"}))
        output = unstyle("\n".join(Tour(store).lines()))

    assert f"{len(vectorizer.vocabulary_):,} distinct words" in output
    assert f"{accuracy * len(traffic):.0f} of {len(traffic)} tickets" in output
    for _, confidence, text in ANSWER.findall(output)[:6]:
        expected = oracle.predict_proba(vectorizer.transform([text])).max()
        assert int(confidence) == pytest.approx(100 * expected, abs=0.5)


def test_live_demo_starts_calm_and_then_drifts(cli, tmp_path):
    demo = cli.start("demo", "--serve", "--listen", "127.0.0.1:0")
    url = demo.wait_for(lambda: re.search(r"http://[\d.:]+", demo.output))[0]
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:

        def oov():
            return client.get("/v1/models/tickets/drift").json()["oov"]

        assert oov()["state"] == "stable"
        assert len(client.post("/v1/models/tickets/suggest", json={"limit": 5}).json()["records"]) == 5
        doubted = client.get("/v1/models/tickets/audit?limit=5").json()["records"]
        assert {one["id"] for one in doubted} >= {record.id for record in tickets.MISLABELLED}
        info = client.get("/v1/models/tickets").json()
        assert (info["candidate"]["features"]["ngrams"], info["decisions"]["met"]) == (2, True)
        demo.wait_for(lambda: oov()["state"] == "drift", "the alarm", timeout=120)
        assert client.get("/v1/models/tickets/drift").json()["statuses"].keys() >= {
            "ok",
            "low_confidence",
            "unfamiliar",
        }
    assert demo.stop() == 0
    assert "Traceback" not in demo.output
    assert list(tmp_path.iterdir()) == []
