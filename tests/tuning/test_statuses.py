import numpy as np
import pytest

from stream_nb import Classifier, InvalidSetting
from stream_nb.core.batch import Batch
from stream_nb.formats.parsing import RecordParser
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.maths.bayes.naive_bayes import probabilities
from stream_nb.model.state import read_model
from stream_nb.scoring.decide import Ranking
from stream_nb.scoring.scorer import Scorer
from stream_nb.tuning import tuner
from tests.models import own_scoring
from tests.sentence_models import write_model
from tests.tuning.traffic import messages
from tests.web.conftest import serve

__all__ = ["serve"]

TEXTS = [record["text"] for record in messages(2000, "test")]


def bars_seen(answers):
    """For each label, whether its lowest `ok` confidence is above 0.9, above 0.6, or neither."""
    lowest = {}
    for one in answers:
        if one["status"] == "ok":
            lowest[one["label"]] = min(lowest.get(one["label"], 1), one["confidence"])
    return {label: max(bar for bar in (0, 0.6, 0.9) if least >= bar) for label, least in lowest.items()}


def tagged(nb):
    return [one.to_dict() for one in nb.tag_many(TEXTS)]


def test_each_class_has_its_own_minimum_which_follows_a_merge(taught, connect, store):
    nb = taught(min_confidence="RED=0.9,green=0.6")
    own = connect(min_confidence={"red": 0.9, "*": 0.6})
    assert bars_seen(tagged(nb)) == {"red": 0.9, "green": 0.6, "blue": 0}
    assert bars_seen(tagged(own)) == {"red": 0.9, "green": 0.6, "blue": 0.6}
    merge_labels(store, "red", "green")
    assert nb.info()["settings"]["min_confidence"] == {"green": 0.9}
    assert bars_seen(tagged(own)) == {"green": 0.9, "blue": 0.6}


def test_a_minimum_for_no_class_is_pointed_out(taught, caplog):
    taught(min_confidence="rde=0.9").tag("reda")
    assert "--min-confidence names 'rde'" in caplog.text


def test_a_request_can_name_its_minimum(taught, serve, store_url, store):
    taught(min_confidence=0.9)
    client, path = serve(store_url), f"/v1/models/{store.model}/tag"

    def ask(least):
        return client.post(path, json=[{"text": text} for text in TEXTS], params={"min_confidence": least})

    assert bars_seen(ask("0.6").json()) == {"red": 0.6, "green": 0.6, "blue": 0.6}
    assert bars_seen(ask("blue=0.9").json()) == {"red": 0, "green": 0, "blue": 0.9}
    assert (ask("2").status_code, "min_confidence takes" in ask("2").text) == (422, True)


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"min_confidence": value}
            for value in ("a=2", "a=", "=0.5", "a=0.5,A=0.6", "0.5,0.6", "nan", {}, [1])
        ),
        *(
            {name: value}
            for name in ("target_precision", "unfamiliar")
            for value in (0, 1, 95, "nan", "most")
        ),
    ],
    ids=str,
)
def test_a_bad_value_is_refused(options):
    with pytest.raises(InvalidSetting, match=next(iter(options))):
        Classifier(**options)


@pytest.mark.parametrize("settings", [{}, {"likelihood": "bernoulli"}], ids=str)
def test_one_known_word_among_nonsense_is_unfamiliar_at_the_stated_cost(taught, settings):
    nb = taught(messages(900, "train", clarity=0.9), **settings)
    assert nb.tag("qwzx reda vbnm plkj xcvb").status == ("ok" if "likelihood" in settings else "unfamiliar")
    nb.configure(unfamiliar=0.1)
    assert nb.tag("qwzx reda vbnm plkj xcvb").status == "unfamiliar"
    assert nb.tag("qwzx vbnm").status == "no_evidence"
    statuses = [one.status for one in nb.tag_many(messages(2000, "test", clarity=0.9))]
    assert statuses.count("unfamiliar") / 2000 == pytest.approx(0.1, abs=0.035)


@pytest.mark.parametrize("with_embeddings", [False, True])
def test_held_out_familiarity_is_that_of_a_model_without_the_record(taught, store, tmp_path, with_embeddings):
    records = [
        one | {"text": f"{one['text']} only{'x' * (at % 70)}"} for at, one in enumerate(messages(120, "a"))
    ]
    more = {"embeddings": write_model(tmp_path / "sentences")} if with_embeddings else {}
    nb = taught(records, likelihood="multinomial", unfamiliar=0.1, **more)
    model = read_model(store)
    held = tuner.score_as_tuned(store, model, model.settings)
    for key, expected in zip(held.keys[:5], held.familiarity, strict=False):
        (record,) = (one for one in records if one["id"] == key.decode())
        nb.retract(record["id"])

        def familiarity(view, lookup):
            return view.familiarity(lookup, Ranking.of(view.labels, probabilities(view.score(lookup).logits)))

        found = Scorer(store, own_scoring()).each_step(Batch.of([RecordParser().parse(record)]), familiarity)
        assert np.concatenate(found) == pytest.approx([expected])
        nb.learn(record)


@pytest.mark.parametrize(
    "settings",
    [{"target_precision": 0.9, "min_confidence": "red=0.95"}, {"target_precision": 0.9, "unfamiliar": 0.1}],
    ids=str,
)
def test_one_message_gets_the_status_that_it_gets_in_a_batch(taught, settings):
    nb = taught(**settings)
    nb.tune(validation=messages(500, "validation"))
    together = [one.status for one in nb.tag_many(TEXTS[:200])]
    assert [nb.tag(text).status for text in TEXTS[:200]] == together
    assert len(set(together)) == 2 + ("unfamiliar" in settings)
