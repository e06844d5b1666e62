from stream_nb import Classifier
from tests.services.process import wait_until
from tests.tuning.traffic import messages


def test_every_entrance_gives_the_same_statuses(entrance, store_url, model_name):
    options = {"target_precision": "0.9", "unfamiliar": "0.1", "min_confidence": "red=0.95"}
    asked = [{"id": one["id"], "text": one["text"]} for one in messages(100, "test")]
    with Classifier(store_url, model_name) as nb:
        nb.learn_many(messages(600, "train"))
        own = {one["id"]: one["status"] for one in entrance.tag(asked, **options)}
        nb.configure(**options)
        assert own == {one.id: one.status for one in nb.tag_many(asked)}
    assert set(own.values()) == {"ok", "low_confidence", "unfamiliar"}


def test_labels_on_the_random_sample_move_the_threshold_through_every_entrance(
    entrance, store_url, model_name
):
    served = messages(300, "served", clarity=0.3)
    with Classifier(store_url, model_name, target_precision=0.8, await_labels="1d", layer="off") as nb:
        nb.learn_many(messages(600, "train"))
        nb.tune(freeze=True)
        nb.tag_many(served)
        nb.suggest(limit=300, random_share=1)
        before = nb.info()["decisions"]["threshold"]
    entrance.learn([{"id": one["id"], "label": one["label"]} for one in served])
    with Classifier(store_url, model_name) as nb:
        wait_until(lambda: nb.info()["decisions"]["records"] == 300)
        assert nb.info()["decisions"]["threshold"] > before
