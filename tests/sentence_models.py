"""A sentence model that is small enough to make in a test, and records for it."""

import json
import random

import numpy as np
import onnx
from onnx import helper, numpy_helper

DIMENSIONS, WORDS = 16, 300
# The encoder probes a model with a text that has a 7.
VOCABULARY = ["[UNK]", "7", *(f"{letter}{number}" for letter in "ws" for number in range(WORDS))]


def word_vectors(seed=0):
    """Word n is about the topic n % 5, and s7 is a synonym of w7."""
    rng = np.random.default_rng(seed)
    topics, others = rng.normal(size=(5, DIMENSIONS)), rng.normal(size=(2, DIMENSIONS))
    words = topics[np.arange(WORDS) % 5] + rng.normal(size=(WORDS, DIMENSIONS))
    return np.vstack([others, words, words]).astype(np.float32)


def write_model(folder, seed=0, mixes_texts=False, output="states"):
    """A token's state is its word's vector. With `mixes_texts`, the mean of the whole batch is added."""
    nodes = [helper.make_node("Gather", ["table", "input_ids"], ["own" if mixes_texts else output])]
    if mixes_texts:
        nodes.append(helper.make_node("ReduceMean", ["own"], ["mean"]))
        nodes.append(helper.make_node("Add", ["own", "mean"], [output]))
    graph = helper.make_graph(
        nodes,
        "words",
        [helper.make_tensor_value_info("input_ids", onnx.TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, ["texts", "tokens", DIMENSIONS])],
        [numpy_helper.from_array(word_vectors(seed), "table")],
    )
    folder.mkdir(exist_ok=True)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(model, folder / "model.onnx")
    words = {"type": "WordLevel", "vocab": {w: at for at, w in enumerate(VOCABULARY)}, "unk_token": "[UNK]"}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": words,
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def vector_of(text):
    """What the default model gives, worked out without it."""
    mean = word_vectors()[[VOCABULARY.index(word) for word in text.split()]].mean(axis=0)
    return np.rint(127 * mean / np.linalg.norm(mean)).astype(int)


def on_topics(count, *, seed=0, labels="abcd", letter="w"):
    """Two words in three are about the record's class: a for topic 0, b for topic 1, and so on up to e."""
    rng, records = random.Random(seed), []
    for number in range(count):
        label = labels[number % len(labels)]
        picks = [rng.randrange(WORDS) for _ in range(rng.randint(3, 6))]
        picks = [pick - pick % 5 + "abcde".index(label) if rng.random() < 2 / 3 else pick for pick in picks]
        text = " ".join(f"{letter}{pick}" for pick in picks)
        records.append({"id": f"{seed}-{number}", "text": text, "label": label})
    return records
