"""The whole loop on Kafka and Redis: a tagger doubts a message, a person labels it, and the doubt is gone."""

import re

from playwright.sync_api import expect

from stream_nb.demo import tickets
from tests.browser import enter

DOUBTFUL = "Phishing text promising a lottery prize: suspicious scam link, fake giveaway"
ALIKE = "Another suspicious phishing text, a fake lottery prize giveaway scam link"


def test_a_doubtful_message_is_reviewed_in_the_browser_and_the_next_like_it_is_ok(rig, page):
    history = [{"text": record.text, "label": record.label} for record in tickets.load("history")]
    rig.train(history, await_labels="1h", keep_text=True, target_precision=0.97)
    messages = rig.topics.create()
    review = rig.topics.create(name=f"{messages}.review")
    tagger = rig.start("tag", messages, "--review-topic", review)
    server = rig.cli.start("serve", "--store", rig.store, "--model", rig.model, "--listen", "127.0.0.1:0")

    # Without an id, the easy one does not wait for a label.
    rig.topics.send(messages, [{"id": "first", "text": DOUBTFUL}, {"text": "Please refund my invoice"}])
    (easy,) = rig.until_output(messages, 1, tagger)
    (doubted,) = tagger.process.wait_for(lambda: rig.topics.values(review), "a message for review")
    assert (easy["status"], doubted["id"], doubted["status"]) == ("ok", "first", "low_confidence")

    page.goto(server.wait_for(lambda: re.search(r"http://[\d.:]+", server.output))[0])
    expect(page.locator("#window")).to_contain_text("last 2 messages")  # the worker's traffic
    page.get_by_role("link", name="Review").press("Enter")
    expect(page.locator("#review-text .reading")).to_have_text(DOUBTFUL)
    page.keyboard.press("/")
    enter(page, "scam", presses=2)
    expect(page.locator("#lessons .learned")).to_contain_text("Learned as scam")

    rig.topics.send(messages, [{"id": "next", "text": ALIKE}])
    _, answer = rig.until_output(messages, 2, tagger)
    assert (answer["id"], answer["label"], answer["status"]) == ("next", "scam", "ok")
    assert len(rig.topics.values(review)) == 1
    page.get_by_role("link", name="Live").press("Enter")
    expect(page.locator("#accuracy")).to_contain_text("0.0% right")  # judged by what the worker had served
