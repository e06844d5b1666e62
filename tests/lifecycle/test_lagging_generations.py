"""A candidate is behind the model, and nothing may take it for level."""

import pytest

from stream_nb.core.errors import StreamNBError
from stream_nb.core.settings import Choices
from stream_nb.lifecycle.erase import erase
from stream_nb.lifecycle.follower import Follower
from stream_nb.lifecycle.rebuild import rebuild
from stream_nb.lifecycle.selection import Selection
from stream_nb.lifecycle.switch import promote
from stream_nb.model.catalogue import PAUSE
from stream_nb.model.creation import start_generation
from stream_nb.model.state import read_model
from tests.models import assert_batch_fit, made_up


@pytest.mark.parametrize("selectors", [{"label": "a"}, {"until": "2021-01-01"}])
def test_erase_spares_a_record_that_only_matches_as_the_candidate_still_has_it(nb, store, selectors):
    nb.learn_many({"id": word, "text": word, "label": "a", "ts": "2020-01-01"} for word in ("kept", "gone"))
    rebuild(store, Choices())
    nb.learn(id="kept", label="b")
    assert erase(store, Selection.of(selectors))["erased"] == 1
    assert_batch_fit(store, [{"text": "kept", "label": "b"}])


def test_a_candidate_that_is_published_just_before_the_switch_is_not_promoted(nb, store, monkeypatch):
    nb.learn_many(records := made_up(20))
    rebuild(store, Choices())
    late = store.in_role("unfinished")
    start_generation(late, read_model(store.in_role("candidate")).meta, replace=True)
    catch_up = Follower.catch_up

    def then_another_rebuild_ends(follower, *advance):
        level = catch_up(follower, *advance)
        if PAUSE.read(store):
            store.in_role("candidate").publish(read_model(late).head.cursor.generation, replace=True)
        return level

    monkeypatch.setattr(Follower, "catch_up", then_another_rebuild_ends)
    with pytest.raises(StreamNBError, match="Another process"):
        promote(store)
    assert_batch_fit(store, records)
