"""Upkeep stands beside learning and tagging: it holds neither up, and its failure stops neither."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_nb.core.records import Record
from stream_nb.core.settings import Choices, ModelOptions
from stream_nb.engine.engine import Engine
from stream_nb.learning.learner import Learner
from stream_nb.lifecycle.configure import configure_model
from stream_nb.lifecycle.expiry import Expiry
from stream_nb.model.state import read_model
from stream_nb.tuning import tuner
from tests.models import made_up, own_scoring
from tests.services import wait_until
from tests.web.conftest import serve

__all__ = ["serve"]


class Gate:
    """Makes a real function wait at its start, and counts its calls."""

    def __init__(self, monkeypatch, module, name):
        self.reached, self.opened, self.calls = threading.Event(), threading.Event(), 0
        real = getattr(module, name)

        def held(*arguments):
            self.calls += 1
            self.reached.set()
            assert self.opened.wait(60)
            return real(*arguments)

        monkeypatch.setattr(module, name, held)


def taught(store, options, records):
    engine = Engine(store, options)
    engine.learn(list(map(engine.feedback.parse, records)))
    return engine


def test_learning_goes_on_while_tuning_and_a_new_class_does_not_restart_it(store, monkeypatch):
    engine, gate = taught(store, ModelOptions(), made_up(200)), Gate(monkeypatch, tuner, "tune")
    with ThreadPoolExecutor(1) as pool:
        tuning = pool.submit(engine.keep_up)
        assert gate.reached.wait(60)
        assert engine.learn([Record("novel", "new")]).tally.learned == 1
        assert "new" in engine.tag_one(Record("novel")).probabilities
        gate.opened.set()
        tuning.result()
    assert (gate.calls, read_model(store).meta.tuning.sample > 100) == (1, True)


def test_configuring_tunes_once_although_classes_come_meanwhile(nb, store, monkeypatch):
    nb.learn_many(made_up(200))
    real, rivals = tuner.tune, iter(range(5))

    def overtaken(*arguments):
        Learner(store).learn([Record("novel", f"new{next(rivals)}")])
        return real(*arguments)

    monkeypatch.setattr(tuner, "tune", overtaken)
    assert configure_model(store, Choices.of({"likelihood": "auto"})).meta.tuning.sample > 100
    assert next(rivals) == 1


def test_a_scorer_answers_while_its_own_tuning_is_renewed(nb, store, monkeypatch):
    nb.learn_many(made_up(200))
    engine = Engine(store, own_scoring({"likelihood": "auto"}))
    engine.tag_one(Record("w1"))
    nb.learn_many(made_up(200, seed=1))
    before, gate = engine.tag_one(Record("w1")), Gate(monkeypatch, tuner, "tune")
    with ThreadPoolExecutor(1) as pool:
        tuning = pool.submit(engine.keep_up)
        assert gate.reached.wait(60)
        assert engine.tag_one(Record("w1")) == before
        gate.opened.set()
        tuning.result()
    assert engine.tag_one(Record("w1")).confidence != before.confidence


@pytest.mark.parametrize(("module", "name"), [(tuner, "tune"), (Expiry, "expire")])
def test_a_failure_is_logged_once_and_the_next_round_recovers(connect, monkeypatch, caplog, module, name):
    def broken(*_, **__):
        raise MemoryError("no room")

    nb = connect()
    with monkeypatch.context() as patch:
        patch.setattr(module, name, broken)
        assert nb.learn_many(made_up(200))["learned"] == 200
        assert nb.learn_many(made_up(100, seed=1))["learned"] == 100
    assert caplog.text.count("Cannot expire or tune") == 1
    nb.learn_many(made_up(100, seed=2))
    assert nb.info()["tuning"]["sample"] > 100


def test_a_server_that_only_tags_expires_records(nb, store, serve):
    nb.learn_many(["win", "lunch"], ["spam", "ham"])
    client = serve(store.url)
    assert client.post(f"/v1/models/{store.model}/tag", json={"text": "win"}).json()["label"] == "spam"
    configure_model(store, Choices.of({"forget_after": "1ms"}))
    wait_until(lambda: read_model(store).documents.sum() == 0, "the records to be forgotten")


def test_the_tag_command_does_not_answer_from_records_that_are_due(nb, store, cli):
    nb.learn_many(["win", "lunch"], ["spam", "ham"])
    configure_model(store, Choices.of({"forget_after": "1ms"}))
    assert (
        '"untrained"' in cli.run("tag", "--text", "win", "--store", store.url, "--model", store.model).stdout
    )
