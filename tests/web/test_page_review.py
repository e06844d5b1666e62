"""The views for reviewing: the queue, doubtful labels, what was learned, quality and the candidate."""

from playwright.sync_api import expect

from stream_nb.demo import tickets
from tests.browser import enter, watched_page
from tests.models import with_label_sets
from tests.web.site import Site


def shown(page, other_than=None):
    """The text of the message under review."""
    reading = page.locator("#review-text .reading")
    expect(reading).to_be_visible()
    if other_than:
        expect(reading).not_to_have_text(other_than)
    return reading.text_content()


def test_the_queue_is_worked_by_keyboard_alone(site, page):
    waiting = site.learn_tickets().tag_tickets()
    page.goto(site.url("review"))
    first = shown(page)
    expect(page.locator("#review-count")).to_have_text("64 messages waiting")
    second_best = page.locator("#review-labels button").nth(1).get_attribute("data-label")
    page.keyboard.press("2")
    second = shown(page, first)
    expect(page.locator("#review-count")).to_have_text("63 messages waiting")
    assert site.label_of(waiting[first].id) == second_best

    page.keyboard.press("s")
    third = shown(page, second)
    page.keyboard.press("/")
    enter(page, "suspicious1", presses=2)  # letters and digits in the box are no shortcuts
    shown(page, third)
    expect(page.locator("#lessons .learned")).to_have_count(2)
    assert [site.label_of(waiting[text].id) for text in (second, third)] == [None, "suspicious1"]

    page.keyboard.press("u")
    expect(page.locator("#review-text .reading")).to_have_text(third)
    page.reload()
    shown(page)
    page.keyboard.press("u")
    expect(page.locator("#lessons .undone")).to_contain_text(first)
    assert sum(site.documents().values()) == 192


def test_a_message_under_review_has_its_words_marked_and_the_queue_ends(site, page):
    site.learn_tickets().post("tag", {"id": "m", "text": "My parcel is late and I was charged twice"})
    page.goto(site.url("review"))
    expect(page.locator("#review-text mark", has_text="parcel")).to_be_visible()
    page.keyboard.press("1")
    expect(page.locator("#review-status")).to_contain_text("Nothing to review")
    site.post("tag", {"id": "n", "text": "one more"})
    assert shown(page) == "one more"


def test_a_message_leaves_when_it_is_labelled_elsewhere_and_returns_when_that_is_undone(site, page):
    site.learn_tickets().post("tag", {"id": "m", "text": "one message"})
    page.clock.install()
    page.goto(site.url("review"))
    shown(page)
    site.post("learn", {"id": "m", "label": "billing"})
    page.clock.fast_forward("00:31")  # to the claim's renewal
    expect(page.locator("#review-status")).to_contain_text("Nothing to review")

    site.post("tag", {"id": "n", "text": "another"})
    assert shown(page) == "another"
    page.keyboard.press("1")
    expect(page.locator("#review-status")).to_contain_text("Nothing to review")
    site.post("revert", {"id": "n"})  # a colleague disagrees
    assert shown(page) == "another"


def test_two_people_on_two_servers_of_one_redis_never_get_the_same_message(
    serve, redis_url, model_name, browser, page
):
    sites = [Site(serve(redis_url, await_labels="1h", keep_text=True), model_name) for _ in range(2)]
    sites[0].learn_tickets().tag_tickets()
    with watched_page(browser) as colleague:
        pages, seen = (page, colleague), [None, None]
        for one, site in zip(pages, sites, strict=True):
            one.goto(site.url("review"))
        for _ in range(7):  # more than one claim holds
            seen += [shown(one, last) for one, last in zip(pages, seen[-2:], strict=True)]
            for one in pages:
                one.keyboard.press("1")
        assert len(set(seen[2:])) == 14
        for one in pages:
            expect(one.locator("#facts")).to_contain_text("206 messages learned")
        colleague.get_by_role("link", name="Live").click()
        expect(colleague.locator("#window")).to_contain_text("last 64 messages")  # the other server's traffic
        expect(colleague.locator("#accuracy")).to_contain_text("14 labelled messages")


def test_it_says_what_to_turn_on(serve, page):
    client = serve()
    page.goto(Site(client, "plain").learn_tickets().url("review"))
    expect(page.locator("#review-needs code")).to_have_text(
        "stream-nb configure --model plain --await-labels 7d --keep-text"
    )
    expect(page.locator("#review-desk")).to_be_hidden()
    page.get_by_role("link", name="Learned", exact=True).click()
    expect(page.locator("#learned-needs code")).to_have_text("stream-nb configure --model plain --keep-text")

    wordy = Site(serve(await_labels="1h"), "wordy").learn_tickets()
    wordy.post("tag", {"id": "m", "text": "Refund, PLEASE!"})
    page.goto(wordy.url("review"))
    expect(page.locator("#review-needs code")).to_have_text("stream-nb configure --model wordy --keep-text")
    assert shown(page).startswith("refund please")


def test_doubtful_labels_are_changed_or_kept(site, page):
    wrong, kept, _ = tickets.MISLABELLED
    site.learn_tickets().post(
        "learn", [{"id": r.id, "text": r.text, "label": r.label} for r in (wrong, kept)]
    )
    page.goto(site.url("doubtful"))
    rows = [page.locator("#doubts > li", has_text=record.text) for record in (wrong, kept)]
    expect(rows[0]).to_contain_text("Labelled delivery, but looks like billing")
    rows[0].get_by_role("button", name="Change to billing").click()
    rows[1].get_by_role("button", name="Keep").click()
    expect(page.locator("#lessons .learned")).to_have_count(2)
    assert [site.label_of(record.id) for record in (wrong, kept)] == ["billing", kept.label]
    assert kept.id not in [one["id"] for one in site.get("audit")["records"]]
    page.reload()
    expect(page.locator("#doubtful-status")).to_contain_text("label")
    assert [row.count() for row in rows] == [0, 0]
    page.locator("#lessons").get_by_role("button", name="Undo").first.click()
    expect(rows[1]).to_be_visible()
    assert site.label_of(kept.id) == kept.label


def test_what_was_learned_is_searched_with_its_history_and_undone(site, page):
    site.learn_tickets()
    for label in ("billing", "account"):
        site.post("learn", {"id": "z", "text": "a zebra ate it", "label": label})
    page.goto(site.url("learned"))
    rows = page.locator("#records > li")
    expect(rows).to_have_count(25)
    page.click("#older")
    expect(rows).to_have_count(50)
    page.get_by_label("A word or phrase").focus()
    enter(page, "zebra")
    expect(rows).to_have_count(1)
    expect(rows.locator(".history b")).to_have_text(["billing"])

    rows.get_by_role("button", name="Undo").click()
    expect(rows.locator(".history s")).to_have_text(["account"])
    assert site.label_of("z") == "billing"
    rows.get_by_role("button", name="Change…").click()
    enter(page, "delivery")
    expect(rows.locator("p b")).to_have_text("delivery")

    site.post("learn", {"id": "z", "label": "technical"})  # a colleague's, which this Undo must spare
    rows.get_by_role("button", name="Undo").click()
    expect(page.locator("#lessons")).to_contain_text("A later label stays")
    assert site.label_of("z") == "technical"


def test_quality_has_its_count_and_interval_and_says_that_it_is_a_sample(site, page):
    waiting = {record.id: record.label for record in site.learn_tickets().tag_tickets().values()}
    drawn = site.post("suggest", {"limit": 20, "random_share": 1})["records"]
    site.post("learn", [{"id": record["id"], "label": "account"} for record in drawn[:3]])
    site.post("learn", [{"id": record["id"], "label": waiting[record["id"]]} for record in drawn[3:]])
    sample, quality = site.get("sample"), site.get("drift")["quality"]
    page.goto(site.url("quality"))
    for title, figures in (("Accuracy on the random", sample), ("Accuracy on labelled", quality)):
        low, high = figures["interval"]
        text = f"{figures['accuracy']:.1%}20 messages, 95% interval {low:.1%} to {high:.1%}"
        expect(page.locator("#figures .signal", has_text=title)).to_contain_text(text)
    expect(page.locator("#figures")).to_contain_text("A sample of what people chose to label")
    account = quality["classes"]["account"]
    cells = [f"{account['precision']:.1%}", f"{account['recall']:.1%}", str(account["support"])]
    expect(page.locator("#by-class tr", has_text="account").locator("td")).to_have_text(cells)


def test_the_candidate_is_compared_promoted_and_rolled_back(site, page):
    page.goto(site.learn_tickets().url("candidate"))
    expect(page.locator("#build")).to_be_visible()
    site.post("rebuild", {"ngrams": 2})
    expect(page.locator("#sides tr", has_text="--ngrams").locator("td")).to_have_text(["1", "2"])
    accuracies = [f"{share:.1%}" for share in site.post("compare", {})["accuracy"]]
    expect(page.locator("#scores strong")).to_contain_text(accuracies)
    expect(page.locator("#changes tbody tr")).to_have_count(4)

    page.on("dialog", lambda dialog: dialog.accept())
    for pressed, ngrams in (("#promote", 2), ("#rollback", 1)):
        page.click(pressed)
        expect(page.locator(pressed)).to_be_hidden()
        assert site.client.get(site.route).json()["settings"]["ngrams"] == ngrams
    expect(page.locator("#candidate-status")).to_contain_text("The previous model is live again")
    expect(page.locator("#comparison")).to_be_visible()
    site.post("learn", {"text": "one more invoice", "label": "billing"})
    with page.expect_request("**/compare"):
        site.post("rebuild", {"ngrams": 2, "balance": "over"})


def test_keys_toggle_several_labels(serve, redis_url, model_name, page):
    site = Site(serve(redis_url, multi_label=True, await_labels="1d", keep_text=True), model_name)
    site.post("learn", with_label_sets(200))
    site.post("tag", {"id": "asked", "text": "ab ac ad bb bc"})
    page.goto(site.url("review"))
    shown(page)
    rows, marked = page.locator("#review-labels button"), page.locator("#review-labels [aria-pressed=true]")
    expect(marked).to_have_count(2)
    _, kept, added = (rows.nth(at).get_attribute("data-label") for at in range(3))
    for key in "1", "3", "/":
        page.keyboard.press(key)
    enter(page, "fresh", presses=2)
    expect(marked).to_have_count(3)
    page.keyboard.press("Enter")
    expect(page.locator("#lessons .learned")).to_have_count(1)
    assert site.label_of("asked") == sorted([kept, added, "fresh"])

    page.goto(site.url("learned"))
    page.get_by_role("button", name="Change…").first.click()
    enter(page, "fresh")
    expect(page.locator("#lessons .learned")).to_have_count(2)
    assert site.label_of("asked") == sorted([kept, added])
