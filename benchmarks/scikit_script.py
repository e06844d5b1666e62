"""What someone would write with scikit-learn in place of the `learn` and `tag` commands.

python scikit_script.py learn FILE MODEL LABEL...
python scikit_script.py tag FILE MODEL
"""

import json
import pickle
import sys
from itertools import islice
from pathlib import Path

from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import MultinomialNB

BATCH = 10_000  # each `partial_fit` recomputes every weight, so large batches suit it best
HASHING = HashingVectorizer(n_features=2**18, alternate_sign=False, norm=None)


def batches(file):
    with Path(file).open(encoding="utf-8") as lines:
        while records := list(map(json.loads, islice(lines, BATCH))):
            yield records, HASHING.transform([record["text"] for record in records])


def learn(file, saved, *labels):
    model = MultinomialNB()
    for records, counts in batches(file):
        model.partial_fit(counts, [record["label"] for record in records], classes=labels)
    Path(saved).write_bytes(pickle.dumps(model))


def tag(file, saved):
    model = pickle.loads(Path(saved).read_bytes())
    for records, counts in batches(file):
        shares = model.predict_proba(counts)
        labels, confidences = model.classes_[shares.argmax(axis=1)].tolist(), shares.max(axis=1).tolist()
        sys.stdout.writelines(
            json.dumps({"id": record["id"], "label": label, "confidence": confidence}) + "\n"
            for record, label, confidence in zip(records, labels, confidences, strict=True)
        )


if __name__ == "__main__":
    {"learn": learn, "tag": tag}[sys.argv[1]](*sys.argv[2:])
