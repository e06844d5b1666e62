"""A small job for each extra, to be run in another installation. Each ends with the answer "spam"."""

import json

from tests.sentence_models import write_model
from tests.services.installations import run

JOBS = {
    "avro": """
from stream_nb.formats.registry.avro import AvroSchema
answer = json.loads(AvroSchema(['"string"']).json(b"\\x08spam"))
""",
    "embeddings": """
nb = Classifier(embeddings="sentences")
nb.learn_many(["w0", "w1"], LABELS)
answer = nb.tag("w0").label
""",
    "jieba": """
nb = Classifier(tokenizer="jieba")
nb.learn_many(["恭喜中奖", "明天开会"], LABELS)
answer = nb.tag("中奖").label
""",
    "river": """
from stream_nb.river import StreamNBClassifier
from river import evaluate, feature_extraction, metrics
model = feature_extraction.BagOfWords() | StreamNBClassifier().clone()
evaluate.progressive_val_score(list(zip(TEXTS, LABELS)) * 3, model, metrics.Accuracy())
answer = model.predict_one("prize")
""",
    "sklearn": """
from stream_nb.sklearn import StreamNBClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
search = GridSearchCV(StreamNBClassifier(), {"alpha": [0.5, 1]}, cv=2, error_score="raise")
(answer,) = make_pipeline(CountVectorizer(), search).fit(TEXTS * 2, LABELS * 2).predict(["prize"])
""",
}
_WITHOUT_EXTRAS = {
    "arrow": """
import pickle, pyarrow as pa
times = pa.array([1, 2], pa.timestamp("ns", "UTC"))
nb = Classifier()
nb.learn_many(pa.table({"text": TEXTS, "label": pa.array(LABELS).dictionary_encode(), "ts": times}))
(answer,) = pickle.loads(pickle.dumps(nb)).tag_frame(pa.table({"text": ["prize"]}))["label"].to_pylist()
"""
}
_RUNNER = """
import json, sys
from stream_nb import Classifier, StreamNBError

TEXTS, LABELS, answers = ["win a prize", "meeting notes"], ["spam", "ham"], {}
for name, job in json.loads(sys.argv[1]).items():
    try:
        exec(job)
        answers[name] = answer
    except StreamNBError as error:
        answers[name] = str(error)
print(json.dumps(answers))
"""


def outcomes(python, names, folder):
    """Each job's answer, or the message that it stopped with."""
    write_model(folder / "sentences")
    jobs = {name: (JOBS | _WITHOUT_EXTRAS)[name] for name in names}
    return json.loads(run(*python, "-c", _RUNNER, json.dumps(jobs), cwd=folder))
