"""Embeddings learn, unlearn and answer through every entrance, on both stores."""

from tests.sentence_models import write_model


def test_synonyms_follow_labels_and_corrections(entrance, tmp_path):
    folder, messages = str(write_model(tmp_path / "sentences")), [{"text": "s0 s5"}, {"text": "s1 s6"}]
    feedback = [
        {"id": 1, "text": "w0 w5", "label": "b"},
        {"id": 2, "text": "w1 w6", "label": "b"},
        {"id": 3, "text": "w0 w5", "label": "c"},
        {"id": 1, "label": "a"},
        {"id": 3, "retract": True},
    ]
    assert entrance.learn(feedback, embeddings=folder).reasons == []
    assert [(p["label"], p["status"]) for p in entrance.tag(messages)] == [("a", "ok"), ("b", "ok")]
