"""Workers that are given a model's candidate."""

from stream_nb.core.settings import Choices
from stream_nb.lifecycle.rebuild import rebuild
from stream_nb.lifecycle.switch import promote, rollback
from stream_nb.store import open_store


def test_a_shadow_tags_beside_the_first_tagger_and_waits_while_there_is_no_candidate(rig):
    rig.train(await_labels="1h")
    topic, candidate = rig.topics.create(), f"{rig.model}@candidate"
    with open_store(rig.store, rig.model) as store:
        rebuild(store, Choices.of({"ngrams": 2}))
        first = rig.start("tag", topic)
        shadow = rig.start("tag", topic, "--model", candidate, "--output-topic", f"{topic}.shadow.out")
        rig.topics.send(topic, [{"id": 1, "text": "win prize"}, b"{"])
        (live, _), (other, _) = (
            rig.until_output(topic, 2, first),
            rig.until_output(f"{topic}.shadow", 2, shadow),
        )
        assert (live["model"], other["model"]) == (rig.model, candidate)
        assert live["confidence"] < other["confidence"]
        letters = rig.dead_letters(topic)
        assert sorted((h["stream_nb.model"].decode(), v) for v, h in letters) == [
            (rig.model, b"{"),
            (candidate, b"{"),
        ]

        promote(store)
        shadow.until_not_ready("has no candidate")
        rig.topics.send(topic, [{"id": 2, "text": "win prize"}])
        assert rig.until_output(topic, 3, first)[2]["confidence"] == other["confidence"]
        rollback(store)
    assert [answer["id"] for answer in rig.until_output(f"{topic}.shadow", 3, shadow)] == [1, None, 2]
    assert (shadow.process.stop(), first.process.stop()) == (0, 0)
    assert "Traceback" not in shadow.process.output


def test_a_learner_refuses_a_candidate_in_one_line(rig):
    rig.model += "@candidate"
    (line,) = rig.drain("learn", "feedback", code=2).splitlines()
    assert "can only be read" in line
