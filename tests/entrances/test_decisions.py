from stream_nb import Classifier
from tests.decisions.traffic import messages


def test_every_entrance_gives_the_same_statuses(entrance, store_url, model_name):
    options = {"target_precision": "0.9", "unfamiliar": "0.1", "min_confidence": "red=0.95"}
    asked = [{"id": one["id"], "text": one["text"]} for one in messages(100, "test")]
    with Classifier(store_url, model_name) as nb:
        nb.learn_many(messages(600, "train"))
        own = {one["id"]: one["status"] for one in entrance.tag(asked, **options)}
        nb.configure(**options)
        assert own == {one.id: one.status for one in nb.tag_many(asked)}
    assert set(own.values()) == {"ok", "low_confidence", "unfamiliar"}
