"""What a release pickled opens in a new process, and gives the answers that the release gave."""

import json

import pytest

from tests.models import made_up

# Both versions run this, on objects that one has made and the other has loaded.
SEEN = """
def seen(objects):
    texts, found = ["w0 w1", "w2 w3 w4", "unheard"], {}
    for name in ("in memory", "stored"):
        nb = objects[name]
        info = nb.info()
        found[name] = {
            "answers": [[round(p, 9) for p in one.probabilities.values()] for one in nb.tag_many(texts)],
            "records": [[one["id"], one["label"], one["meta"], one["text"]] for one in nb.records()],
            "candidate": info["candidate"] is not None,
            "own": nb.owner,
        }
    nb = objects["in memory"]
    found["learned"] = nb.learn({"key": "new", "body": "w0 w9", "label": "b"})["learned"]
    found["reverted"] = nb.revert(where={"agent": "bob"})["restored"]
    nb.promote()
    found["promoted"] = [nb.info()["settings"]["ngrams"], round(nb.tag("w0 w9").confidence, 9)]
    pipeline, river = objects["sklearn"], objects["river"]
    found["sklearn"] = [pipeline.predict(texts).tolist(), pipeline.predict_proba(texts).round(9).tolist()]
    found["parameters"] = [pipeline[-1].get_params()[name] for name in ("store", "likelihood", "ngrams")]
    pipeline[-1].partial_fit(["brand new"], ["spam"])
    found["classes"] = pipeline.classes_.tolist()
    river.learn_one("w5 w5", 0.5)
    found["river"] = [[label, round(p, 9)] for label, p in river.predict_proba_one("w0 w5").items()]
    return found
"""
MAKE = """
import json, pickle, sys
from sklearn.pipeline import make_pipeline
from stream_nb import Classifier, river, sklearn

url, model, records = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
options = dict(likelihood="multinomial", id_field="key", text_field="body", meta_field="agent")
objects = {
    "in memory": Classifier(keep_text=True, remember=1_000_000, **options),
    "stored": Classifier(url, model, keep_text=True, **options),
}
for nb in objects.values():
    nb.learn_many({"key": r["id"], "body": r["text"], "label": r["label"], "agent": "ann"} for r in records)
    nb.learn({"key": records[0]["id"], "label": "z", "agent": "bob"})
    nb.rebuild(ngrams=2)
    nb.owner = "support"
texts, labels = [r["text"] for r in records], ["Spam", "spam", "ham"] * (len(records) // 3)
estimator = sklearn.StreamNBClassifier(likelihood="multinomial", ngrams=2)
objects["sklearn"] = make_pipeline(estimator).fit(texts, labels)
objects["river"] = river.StreamNBClassifier(likelihood="multinomial")
for at, text in enumerate(texts):
    objects["river"].learn_one(text, [0.5, 2][at % 2])
objects["unfitted"] = sklearn.StreamNBClassifier(url, model)
with open("objects.pickle", "wb") as file:
    pickle.dump(objects, file)
print(json.dumps(seen(objects)))
"""
LOAD = """
import json, pickle, sys
with open("objects.pickle", "rb") as file:
    objects = pickle.load(file)
assert objects["unfitted"].get_params()["store"] == sys.argv[1]
print(json.dumps(seen(pickle.loads(pickle.dumps(objects)))))
"""
MAKE_VALUES = """
import pickle, stream_nb
nb = stream_nb.Classifier(likelihood="multinomial")
nb.learn_many(["win a prize", "meeting notes"], ["spam", "ham"])
values = [nb.tag("prize", id=7), stream_nb.InvalidRecord("missing_label", "No label.", "label")]
values += [getattr(stream_nb, name)("Why.") for name in stream_nb.__all__ if name not in SPECIAL]
with open("values.pickle", "wb") as file:
    pickle.dump(values, file)
print(repr([values[0].label, values[0].id, values[0].probabilities, *map(type_and_text, values[1:])]))
"""
LOAD_VALUES = """
import pickle, sys
with open("values.pickle", "rb") as file:
    values = pickle.load(file)
import stream_nb
assert all(type(value) is getattr(stream_nb, type(value).__name__) for value in values)
assert "numpy" not in sys.modules
print(repr([values[0].label, values[0].id, values[0].probabilities, *map(type_and_text, values[1:])]))
"""
SHARED = """
SPECIAL = "Classifier", "Prediction", "InvalidRecord"
def type_and_text(error):
    return type(error).__name__, str(error)
"""


@pytest.mark.parametrize("release", ["1.1"])
def test_classifiers_and_estimators_open_whole_and_go_on_learning(released, cli, store_url, model_name):
    expected = json.loads(released.run_python(SEEN + MAKE, store_url, model_name, json.dumps(made_up(30))))
    assert (expected["reverted"], expected["classes"]) == (1, ["Spam", "ham", "spam"])
    assert expected["river"] and len(expected["stored"]["records"]) == 30
    assert json.loads(cli.run_python(SEEN + LOAD, store_url)) == expected


def test_predictions_and_errors_open_as_the_exported_classes(released, cli):
    expected = released.run_python(SHARED + MAKE_VALUES)
    assert "'spam', 7" in expected and "('UnknownModel', 'Why.')" in expected
    assert cli.run_python(SHARED + LOAD_VALUES) == expected


@pytest.mark.parametrize("release", ["1.0"])
def test_the_first_release_could_not_pickle_a_classifier(released):
    with pytest.raises(AssertionError, match=r"(cannot|Can't) pickle"):
        released.run_python("import pickle, stream_nb; pickle.dumps(stream_nb.Classifier())")
