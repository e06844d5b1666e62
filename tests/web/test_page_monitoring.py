"""What the page says of live traffic and its labels: statuses, the target, quality and the alarms' course."""

import pytest
from playwright.sync_api import expect

from stream_nb.demo import tickets
from stream_nb.lifecycle.configure import configure_model
from stream_nb.store import open_store
from tests.web.site import Site

HAM, SPAM = "lunch at noon", "win a prize"
STRANGER = "Grandma bakes rhubarb crumble every Sunday, refund guaranteed"


@pytest.fixture
def mailbox(serve):
    """A model of ham and spam, with a window of 500 and a baseline of 1,000."""
    site = Site(serve(drift_window=500, drift_baseline=1000), "mail")
    site.post("learn", [{"text": HAM, "label": "ham"}] * 20 + [{"text": SPAM, "label": "spam"}] * 20)
    return site


def labels(count, name, wrong_in_ten=1):
    """For messages that the model calls ham."""
    return [
        {"id": f"{name}{n}", "text": HAM, "label": "spam" if n % 10 < wrong_in_ten else "ham"}
        for n in range(count)
    ]


def tile(page, title):
    return page.locator("#figures .signal", has_text=title)


def test_labels_short_of_a_baseline_show_their_accuracy_which_outlives_a_reset(mailbox, page):
    mailbox.post("learn", labels(900, "a"))
    page.goto(mailbox.url())
    accuracy = "90.0% right (87.1% to 92.3%) on a sample of 500 labelled messages."
    expect(page.locator("#accuracy-figure")).to_have_text(accuracy)
    expect(page.locator("#signal-error")).to_contain_text("900 of 1,500 labels")

    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Reset baseline").click()
    expect(page.locator("#signal-error")).not_to_contain_text("900 of")
    expect(page.locator("#accuracy-figure")).to_have_text(accuracy)
    page.get_by_role("link", name="By class").click()
    expect(page.locator("#by-class tbody tr")).to_have_text(["spam–0.0%50", "ham90.0%100.0%450"])


def test_the_error_rate_and_its_alarm_fall_once_wrong_labels_are_corrected(mailbox, page):
    mailbox.post("learn", labels(1500, "a"))
    mailbox.post("learn", labels(200, "wrong", 10))
    page.goto(mailbox.url())
    expect(page.locator("#alarms")).to_have_text("Errors among labelled messages rose from 10.0% to 46.0%.")
    mailbox.post("learn", labels(200, "wrong"))
    expect(page.locator("#signal-error")).to_have_text("Error rateStable10.0%")
    expect(page.locator("#alarms")).to_be_empty()


def test_new_words_are_the_waves_and_not_the_usual_footer(mailbox, page):
    def traffic(count, wave=""):
        texts = (f"{HAM} {'sent from phone' * (n % 3 == 0)} {wave * (n % 5 == 0)}" for n in range(count))
        return [{"text": text} for text in texts]

    for records in [traffic(300)] * 6 + [traffic(500, "crypto")]:
        mailbox.post("tag", records)
    page.goto(mailbox.url())
    expect(page.locator("#words .chip")).to_have_text(["crypto"])


def test_the_alarm_of_a_surge_that_is_over_fades_blames_no_class_and_ends(mailbox, page):
    def tag(spam, windows=1):
        for _ in range(windows):
            mailbox.post("tag", [{"text": SPAM if n < spam else HAM} for n in range(500)])

    tag(50, windows=4)
    tag(100, windows=3)
    page.goto(mailbox.url())
    expect(page.locator("#alarms")).to_contain_text("spam rose from 10.0% to 20.0%")
    tag(66)
    expect(page.locator("#signal-class_ratio")).to_contain_text("Fading")
    expect(page.locator("#alarms")).to_be_empty()
    tag(50)
    expect(page.locator("#signal-class_ratio")).to_contain_text("Stable")


def test_statuses_and_the_target_show_and_so_does_a_broken_promise(serve, redis_url, model_name, page):
    site = Site(serve(redis_url, await_labels="1h", keep_text=True), model_name).learn_tickets()
    with open_store(redis_url, model_name) as store:
        configure_model(store, tickets.ROUTING)
    site.post("tag", {"id": "stranger", "text": STRANGER})
    unfamiliar = "unfamiliar It is unlike the learned records of its likeliest class."
    page.goto(site.url("review"))
    expect(page.locator("#review-answer")).to_have_text(unfamiliar)

    site.tag_tickets()
    shares = site.get("drift")["statuses"]
    page.get_by_role("link", name="Live").click()
    chips = [f"{status} {shares[status]:.1%}" for status in ("ok", "low_confidence", "unfamiliar")]
    expect(page.locator("#statuses .chip")).to_contain_text(chips)
    page.fill("#message", STRANGER)
    expect(page.locator("#verdict .status")).to_have_text(unfamiliar)

    page.get_by_role("link", name="Quality").click()
    expect(tile(page, "Target precision")).to_contain_text("95.0%It is too early to tell")
    expect(tile(page, "Share answered").locator("strong")).to_have_text(f"{shares['ok']:.1%}")
    expect(page.locator("#figures .short")).to_have_count(0)
    drawn = site.post("suggest", {"limit": 30, "random_share": 1})["records"]
    site.post("learn", [{"id": record["id"], "label": "never_served"} for record in drawn])
    expect(tile(page, "Target precision")).to_contain_text("It is broken")
    expect(tile(page, "Precision of ok").locator("strong")).to_have_text("0.0%")
    broken = {"model": model_name, "reasons": ["broken_promise"]}
    assert site.client.get(f"/v1/attention?pattern={model_name}").json()["models"] == [broken]

    site.post("configure", {"target_precision": "0.9"})  # no answer has been given under this promise
    assert site.get("sample")["promise"] == "too_early"


def test_answers_from_before_a_switch_are_not_marked_as_the_sample(site):
    site.learn_tickets().tag_tickets()
    assert all(one["random"] for one in site.post("suggest", {"limit": 5, "random_share": 1})["records"])
    site.post("rebuild", {"ngrams": 2})
    site.post("promote", {})
    assert [one["random"] for one in site.post("suggest", {"limit": 5, "random_share": 1})["records"]] == [
        False
    ] * 5


def test_a_target_that_cannot_be_met_yet_says_why(serve, tmp_path, page, mail):
    url = f"sqlite:///{tmp_path}/models.db"
    site = Site(serve(url), "mail")
    site.post("learn", mail)
    with open_store(url, "mail") as store:
        configure_model(store, tickets.ROUTING)
    page.goto(site.url("quality"))
    expect(page.locator("#figures .short")).to_contain_text("95.0%It cannot be met yet")
    expect(page.locator("#rules")).to_contain_text("takes a tuning on 100 human-labelled records")
