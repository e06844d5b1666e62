"""`suggest` on the awaiting messages: claims, and the random sample."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from stream_nb import Classifier
from stream_nb.core.errors import StreamNBError
from stream_nb.model import random_sample
from stream_nb.model.catalogue import CLAIMS, SAMPLE
from stream_nb.model.state import read_model
from stream_nb.review import queue
from stream_nb.review import queue as review_queue
from stream_nb.review.queue import Claims
from stream_nb.review.suggest import Wanted


def serve_messages(nb, count):
    """Even ids are doubtful, and odd ones are sure. All are answered `billing`."""
    nb.learn_many(["card invoice refund", "parcel courier late"], ["billing", "delivery"])
    starts = ["card invoice parcel", "card invoice refund"]
    nb.tag_many({"id": f"m{n}", "text": f"{starts[n % 2]} a{n} b{n} c{n}"} for n in range(count))


def ids(found):
    return [record["id"] for record in found]


def label(nb, found, name="billing"):
    nb.learn_many({"id": record["id"], "label": name} for record in found)


def test_without_awaited_labels_it_says_what_to_turn_on(nb):
    nb.configure(await_labels="off")
    with pytest.raises(StreamNBError, match="configure --await-labels"):
        nb.suggest()


def test_doubtful_messages_come_until_they_are_labelled(nb):
    serve_messages(nb, 6)
    first = nb.suggest(limit=3, random_share=0)
    assert sorted(ids(first)) == ["m0", "m2", "m4"]
    label(nb, first)
    assert sorted(ids(nb.suggest())) == ["m1", "m3", "m5"]


@pytest.mark.parametrize("options", [{}, {"ngrams": 2}, {"ngrams": 2, "keep_text": True}])
def test_labelled_output_teaches_what_the_message_itself_would(options):
    message = {"id": "m", "text": "my parcel is late", "tokens": ["vip"], "numeric": {"days": 3}}
    with Classifier(await_labels="1h", **options) as nb, Classifier(**options) as direct:
        nb.tag(message)
        (found,) = nb.suggest()
        assert "ts" not in found
        nb.learn(found, "delivery")
        direct.learn(message, "delivery")
        assert nb.info()["vocabulary"] == direct.info()["vocabulary"]
        assert next(nb.records())["numeric"] == {"days": 3}


def test_reviewers_on_separate_connections_never_share_a_message(nb, connect):
    serve_messages(nb, 120)

    def review(name):
        own, seen = connect(), []
        while found := own.suggest(limit=7, random_share=0.3, reviewer=name):
            seen += ids(found)
            label(own, found)
        return seen

    with ThreadPoolExecutor() as threads:
        seen = [one for some in threads.map(review, ["ann", "bob", "eve"]) for one in some]
    assert sorted(seen) == sorted(f"m{n}" for n in range(120))


def test_a_reviewer_keeps_their_own_until_they_label_or_skip_them(nb):
    serve_messages(nb, 6)
    done, skipped, kept = ids(nb.suggest(limit=3, random_share=0, reviewer="ann"))
    assert not {done, skipped, kept} & set(ids(nb.suggest(random_share=0)))
    nb.learn(id=done, label="billing")
    nb.tag("card parcel", id="harder")
    again = ids(nb.suggest(limit=2, random_share=0, reviewer="ann", release=[skipped]))
    assert again == [kept, "harder"]
    assert skipped not in ids(nb.suggest(reviewer="ann"))
    assert ids(nb.suggest(reviewer="bob")) == [skipped]


def test_claims_and_skips_lapse():
    note = Claims(b"", "ann", 0).holding([b"held"], [b"skipped"])
    assert Claims(note, "bob", queue.HELD_FOR - 1).of_others == {b"held"}
    assert Claims(note, "bob", queue.HELD_FOR).of_others == set()
    assert Claims(note, "ann", queue.HELD_FOR).skipped == {b"skipped"}
    assert Claims(note, "ann", queue.SKIPPED_FOR).skipped == set()


def test_the_sample_follows_labels_corrections_and_reverts(nb, store):
    serve_messages(nb, 40)
    drawn = nb.suggest(limit=4, random_share=1)
    assert sorted(ids(nb.suggest(limit=4, random_share=1))) == sorted(ids(drawn))
    assert (nb.sample()["pending"], nb.sample()["accuracy"]) == (4, None)
    label(nb, drawn)
    nb.learn(id=drawn[0]["id"], label="delivery", agent="bob")
    figures = nb.sample()
    assert (figures["judged"], figures["pending"], figures["ok"]["precision"]) == (4, 0, 0.75)
    assert figures["interval"] == pytest.approx([0.3006, 0.9544], abs=1e-4)
    served = sorted(one.confidence for one in random_sample.judged(store, read_model(store)))
    assert served == pytest.approx(sorted(record["confidence"] for record in drawn))
    nb.revert(where={"agent": "bob"})
    assert nb.sample()["accuracy"] == 1


def test_labelling_the_hard_messages_first_does_not_flatter_the_sample():
    """Half of the answers are wrong, and all of those have been labelled before anything is drawn."""
    with Classifier(await_labels="1h", likelihood="multinomial") as nb:
        serve_messages(nb, 1000)
        label(nb, nb.suggest(limit=500, random_share=0), "delivery")
        drawn = nb._engine.suggest_awaiting(Wanted(200, 1, np.random.default_rng(0))).records
        assert nb.sample()["judged"] == 0
        label(nb, drawn)
        assert nb.sample()["accuracy"] == pytest.approx(0.5, abs=0.06)


def test_only_a_pool_of_many_messages_is_scored(nb, monkeypatch):
    monkeypatch.setattr(review_queue, "POOL", 100)
    serve_messages(nb, 400)
    nb.learn_many({"id": f"m{n}", "label": "billing"} for n in range(200))
    queue = nb._engine.suggest_awaiting(Wanted(5, 0, np.random.default_rng(0)))
    assert len(queue.records) == 5
    assert 140 < queue.waiting < 260


def test_erase_removes_an_id_from_the_sample_and_the_claims(nb, store):
    serve_messages(nb, 2)
    nb.suggest(random_share=1, reviewer="ann")
    nb.erase(id="m1")
    assert [one.key for one in SAMPLE.read(store)] == [b"m0"]
    assert Claims(store.note(CLAIMS.key.decode()), "ann", 0).own == [b"m0"]


def test_a_promotion_keeps_the_claims_and_starts_the_sample_anew(nb):
    serve_messages(nb, 6)
    label(nb, nb.suggest(limit=2, random_share=1))
    held = ids(nb.suggest(limit=2, reviewer="ann"))
    nb.rebuild(ngrams=2)
    nb.promote()
    free = ids(nb.suggest(reviewer="bob"))
    assert (len(free), set(free) & set(held), nb.sample()["judged"]) == (2, set(), 0)
