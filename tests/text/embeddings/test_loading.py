"""Only the very model that made the stored vectors will do, and what stands in its way is said."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from stream_nb import Classifier, SettingsMismatch
from stream_nb.core.errors import EmbeddingsUnavailable
from stream_nb.text.embeddings import loading
from tests.sentence_models import VOCABULARY, on_topics, vector_of, word_vectors, write_model

pytestmark = pytest.mark.usefixtures("new_process")


def embedded(source, texts):
    vectors = loading.encoder_for(loading.pin(str(source))).embed(texts)
    return [vector and np.frombuffer(vector, np.int8).tolist() for vector in vectors]


@pytest.fixture
def learned(shell, folder, new_process):
    shell("learn", shell.write("in.jsonl", *on_topics(8)), "--embeddings", folder)
    new_process()


def test_a_vector_is_the_unit_mean_of_the_first_tokens(folder):
    (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": 3}))
    expected = [vector_of("w1 w2").tolist(), None, vector_of("w3 w4 w5").tolist()]
    assert embedded(folder, ["w1 w2", " \n", "w3 w4 w5" + " w6" * 10_000]) == expected


def test_a_models_own_pooling_is_used(folder):
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    assert embedded(folder, ["w1 w2"]) == [vector_of("w1").tolist()]


def test_a_vector_does_not_depend_on_its_batch_even_if_the_model_mixes_texts(tmp_path):
    source, texts = write_model(tmp_path / "mixing", mixes_texts=True), ["w1", "w2", "w3"]
    own = (states := word_vectors()[VOCABULARY.index("w1")]) + states.mean()
    assert embedded(source, texts)[0] == np.rint(127 * own / np.linalg.norm(own)).tolist()


@pytest.mark.usefixtures("learned")
def test_changed_files_are_refused_and_nothing_is_learned(shell, folder):
    write_model(folder, seed=1)
    assert "have changed: their digest is sha256:" in shell.error("tag", "in.jsonl")
    assert "have changed" in shell.error("learn", shell.write("more.jsonl", *on_topics(4, seed=1)))
    assert shell.json("info")["documents"] == 8


@pytest.mark.usefixtures("learned")
def test_a_copy_elsewhere_will_do_and_another_model_will_not(shell, folder, tmp_path):
    shutil.move(folder, "copy")
    assert "Give a copy with --embeddings FOLDER." in shell.error("tag", "in.jsonl")
    other = write_model(tmp_path / "other", seed=1)
    assert "is not a copy of those" in shell.error("tag", "in.jsonl", "--embeddings", other)
    assert len(shell.lines("tag", "in.jsonl", "--embeddings", "copy")) == 8
    assert shell.json("info")["embeddings"]["digest"] in shell("info").stdout


@pytest.mark.usefixtures("learned")
@pytest.mark.parametrize("module", ["onnxruntime", "tokenizers"])
def test_a_missing_extra_gets_the_command_that_installs_it(shell, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert "pip install 'stream-nb[embeddings]'" in shell.error("tag", "in.jsonl")
    assert shell("verify").exit_code == shell("tune").exit_code == 0


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("model.onnx", None, "has no ONNX file"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("model.onnx", "not a graph", "does not hold a usable sentence model"),
        ("tokenizer.json", "{", "does not hold a usable sentence model"),
    ],
)
def test_an_unusable_folder_makes_no_model(shell, folder, name, content, said):
    (folder / name).write_text(content) if content else (folder / name).unlink()
    assert said in shell.error("learn", shell.write("in.jsonl", *on_topics(4)), "--embeddings", folder)
    assert shell("info", code=1)


def test_embeddings_cannot_be_added_to_a_model(folder):
    with Classifier() as nb, pytest.raises(SettingsMismatch, match="embeddings"):
        nb.configure(embeddings=folder)


def test_a_name_that_cannot_be_on_the_hub_is_an_error_of_ours():
    with pytest.raises(EmbeddingsUnavailable, match="is not a folder"):
        Classifier(embeddings="./no/such/folder")


@pytest.mark.slow
def test_the_extra_is_imported_only_when_it_is_used():
    script = "import sys, stream_nb.cli; stream_nb.Classifier().learn('a', 'b'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"onnxruntime", "tokenizers", "huggingface_hub"} & set(loaded)


@pytest.mark.slow
def test_minilm_from_the_hub_knows_paraphrases_in_any_batch(new_process):
    pinned = loading.pin("Xenova/all-MiniLM-L6-v2")
    new_process()
    texts = ["I was billed two times", "my card got charged twice", "the app crashes on start", "a \0 😀"]
    together = loading.encoder_for(pinned).embed(texts)
    assert together == [loading.encoder_for(pinned).embed([text])[0] for text in texts]
    billed, charged, crashes, _ = (np.frombuffer(vector, np.int8) / 127 for vector in together)
    assert (pinned.dimensions, len(pinned.revision)) == (384, 40)
    assert billed @ charged > 0.5 > 0.2 > billed @ crashes


def list_layers(folder, *places):
    layers = [("Transformer", ""), *((place.partition("_")[2], place) for place in places)]
    listed = [{"path": place, "type": f"sentence_transformers.models.{kind}"} for kind, place in layers]
    (folder / "modules.json").write_text(json.dumps(listed))


@pytest.mark.parametrize("layer", ["2_Dense", "2_LayerNorm", "2_Pooling"])
def test_a_model_with_a_layer_that_its_graph_lacks_is_refused(shell, folder, layer):
    list_layers(folder, "1_Pooling", layer, "3_Normalize")
    assert f"lacks ({layer})" in shell.error("create", "--embeddings", folder)
    list_layers(folder, "1_Pooling", "2_Normalize")
    shell("create", "--embeddings", folder)


def test_a_graph_that_gives_the_sentence_embedding_has_its_layers_inside(tmp_path):
    list_layers(whole := write_model(tmp_path / "whole", output="sentence_embedding"), "1_Pooling", "2_Dense")
    assert embedded(whole, ["w1"]) == [vector_of("w1").tolist()]


@pytest.mark.usefixtures("learned")
def test_a_stored_model_keeps_making_its_vectors_without_such_a_layer(shell, folder, new_process):
    before = shell.lines("tag", "in.jsonl")
    list_layers(folder, "1_Pooling", "2_Dense")
    new_process()
    assert shell.lines("tag", "in.jsonl") == before
    assert (
        shell.json("learn", shell.write("more.jsonl", *on_topics(4, seed=1)), "--embeddings", folder)[
            "learned"
        ]
        == 4
    )
