"""A model goes to bigrams and back under running workers."""

import re
from collections import Counter

from stream_nb.core.settings import Choices
from stream_nb.lifecycle.rebuild import rebuild
from stream_nb.lifecycle.switch import promote, rollback
from stream_nb.lifecycle.verify import verify
from stream_nb.store import open_store
from tests.kafka.load import Load
from tests.kafka.rig import batch_fit
from tests.models import made_up


def test_no_feedback_is_lost_or_doubled_and_every_message_is_tagged_once(rig):
    feedback, messages = rig.topics.create(2), rig.topics.create(2)
    answers = rig.topics.create(2, f"{messages}.out")
    rig.train(in_force := made_up(500), await_labels="1h")
    learners = [rig.start("learn", feedback) for _ in range(2)]
    tagger, ids = rig.start("tag", messages, "--exactly-once"), []
    for learner in learners:
        learner.until_it_has_one_partition()

    def to_bigrams(store):
        rebuild(store, Choices.of({"ngrams": 2}))
        return promote(store)

    with open_store(rig.store, rig.model) as store:
        for switch in (to_bigrams, rollback):
            with Load(rig, messages, answers, feedback, list("abc"), switch.__name__) as load:
                version = switch(store)["version"]
                load.until_more_is_labelled()
            in_force, ids = in_force + load.in_force, [*ids, *load.texts]
            rig.until_documents(len(in_force), tagger)
            assert rig.counts() == batch_fit(in_force, bigrams=switch is to_bigrams)
            assert verify(store) == []
            tagged = rig.until_output(messages, len(ids), tagger)
            assert Counter(answer["id"] for answer in tagged) == Counter(ids)
            assert {one["version"] >= version for one in tagged if one["id"] in load.texts} == {False, True}

    for learner in learners:
        assert learner.metric("records_total", outcome="learned") > 0
        assert learner.metric("records_total", outcome="duplicates") == 0
    for worker in (*learners, tagger):
        assert worker.process.stop() == 0
        assert not re.search("Traceback|ERROR", worker.process.output)
