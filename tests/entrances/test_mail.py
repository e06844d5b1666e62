"""Whole mails through every entrance, on both stores."""

import mailbox

import pytest

from stream_nb import Classifier
from tests.entrances.conftest import HTTP, Files, Kafka, Python
from tests.messages import as_mail

TEXTS = {"ham": "lunch at noon 会议", "spam": "win a casino prize 中奖"}
MAILS = {label: as_mail(text, Message_ID=f"<{label}@a.example>") for label, text in TEXTS.items()}
# Larger than a record may be, but not than a Kafka message.
MAILS["ham"].add_attachment(bytes(600_000), "image", "png", filename="menu.png")
SMALL = 100_000


def by_files(entrance, asked):
    for label, mail in MAILS.items():
        box = mailbox.mbox(f"{label}.mbox")
        box.add(mail)
        box.close()
    entrance.shell(
        "learn", "ham.mbox", "spam.mbox", "--label-from-folder", "--max-record-bytes", SMALL, *entrance.where
    )
    return entrance.shell.lines("tag", "-", *entrance.where, input=asked)[0]


def by_python(entrance, asked):
    with Classifier(*entrance.where, max_record_bytes=SMALL) as nb:
        nb.learn(MAILS["ham"], "ham")
        nb.learn_many([MAILS["spam"].as_bytes()], ["spam"])
        return nb.tag(asked).to_dict()


def by_http(entrance, asked):
    client = entrance.serve(entrance.url, max_record_bytes=SMALL, max_request_bytes=SMALL)

    def post(route, content):
        headers = {"Content-Type": "message/rfc822"}
        return client.post(f"{entrance.path}/{route}", content=content, headers=headers).raise_for_status()

    for label, mail in MAILS.items():
        post(f"learn?label={label}", mail.as_bytes())
    return post("tag", asked).json()


def by_kafka(entrance, asked):
    topics, feedback, messages = entrance.topics, entrance.topics.create(), entrance.topics.create()
    topics.send(feedback, [MAILS["ham"].as_bytes()], headers=[("label", b"ham")])
    topics.send(feedback, [MAILS["spam"].as_bytes()], headers=[("label", b"unsure")])
    topics.send(feedback, [{"id": "<spam@a.example>", "label": "spam"}])
    entrance.rig.drain("learn", feedback, "--envelope", "mail", "--max-record-bytes", SMALL)
    topics.send(messages, [asked])
    entrance.rig.drain("tag", messages, "--envelope", "mail")
    return topics.values(f"{messages}.out")[0]


def test_mails_give_the_model_and_the_answer_that_they_give_as_text(entrance, store_url, model_name):
    asked = as_mail("A casino prize\n\n> lunch at noon", Message_ID="<new@a.example>")
    through = {Files: by_files, Python: by_python, HTTP: by_http, Kafka: by_kafka}[type(entrance)]
    answer = through(entrance, asked.as_bytes())
    with Classifier() as reference, Classifier(store_url, model_name) as nb:
        reference.learn_many([mail.as_string() for mail in MAILS.values()], list(MAILS))
        assert (answer["id"], answer["label"]) == ("<new@a.example>", "spam")
        assert answer["probabilities"] == pytest.approx(reference.tag(asked.as_string()).probabilities)
        assert {one["id"]: one["label"] for one in nb.records()} == {
            f"<{one}@a.example>": one for one in MAILS
        }


def test_one_label_for_every_record(entrance, store_url, model_name):
    records = [{"id": 1, "text": "a", "label": "other"}, {"id": 2, "text": "b"}, {"id": 1, "retract": True}]
    learned = entrance.learn([*records, *({"text": "c"} for _ in range(8))], label="spam")
    assert (learned.tally["learned"], learned.tally["retracted"]) == (10, 1)
    with Classifier(store_url, model_name) as nb:
        assert nb.classes == ["spam"]
