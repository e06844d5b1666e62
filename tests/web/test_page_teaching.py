"""Lessons given on the page count once, stay with their message, and can be taken back."""

from playwright.sync_api import expect

from tests.browser import enter
from tests.web.site import Site

TEXT = "Please refund my invoice from last week"


def type_in(page, text):
    page.fill("#message", text)
    expect(page.locator("#evidence .reading")).to_have_text(text, use_inner_text=False)


def click(page, label):
    page.locator(f"#probabilities [data-label={label}]").dblclick(delay=50)
    expect(page.locator("#lesson")).to_have_text(f"Learned as {label}.")


def test_a_second_lesson_replaces_the_first_after_a_reload_or_an_edit(site, page):
    before = site.learn_tickets().documents()
    page.goto(site.url())
    type_in(page, TEXT)
    click(page, "delivery")
    page.reload()
    expect(page.locator("#lessons li")).to_have_text([f"{TEXT}Learned as delivery Undo"])
    type_in(page, TEXT)
    expect(page.locator("[data-label=delivery]")).to_have_attribute("aria-pressed", "true")
    click(page, "account")
    type_in(page, TEXT.replace("week", "month"))
    page.check("#replace")
    click(page, "technical")
    assert site.documents() == before | {"technical": before["technical"] + 1}

    page.reload()
    page.locator("#lessons").get_by_role("button", name="Undo").click()
    expect(page.locator("#lessons .undone")).to_have_count(1)
    assert site.documents() == before

    type_in(page, TEXT)
    click(page, "delivery")  # a label that was taken back can be given again
    page.click("#undo")
    expect(page.locator("#lesson")).to_have_text("Unlearned.")
    assert site.documents() == before


def test_a_click_counts_although_the_answer_is_redrawn_while_the_button_is_down(site, page):
    site.learn_tickets()
    page.goto(site.url())
    type_in(page, TEXT)
    page.locator("#evidence .reading").evaluate("reading => reading.classList.add('earlier')")
    page.hover("#probabilities [data-label=delivery]")
    page.mouse.down()
    page.dispatch_event("#message", "input")
    expect(page.locator("#evidence .earlier")).to_have_count(0)
    page.mouse.up()
    expect(page.locator("#lesson")).to_have_text("Learned as delivery.")


def test_a_second_lesson_replaces_the_first_after_a_visit_to_another_model(site, page):
    before, other = site.learn_tickets().documents(), Site(site.client, f"{site.model}-b").learn_tickets()
    page.goto(site.url())
    type_in(page, TEXT)
    click(page, "delivery")
    page.select_option("#model", other.model)
    expect(page.locator("#facts")).to_contain_text("192 messages learned")
    page.select_option("#model", site.model)
    expect(page.locator("#undo")).to_be_visible()
    click(page, "account")
    assert site.documents() == before | {"account": before["account"] + 1}


def test_a_similar_message_is_kept_beside_the_last(site, page):
    before = site.learn_tickets().documents()
    page.goto(site.url())
    type_in(page, TEXT)
    click(page, "billing")
    type_in(page, TEXT.replace("invoice", "parcel"))
    expect(page.locator("#rewording")).to_be_visible()
    click(page, "delivery")
    assert site.documents() == before | {label: before[label] + 1 for label in ("billing", "delivery")}


def test_enter_takes_what_was_typed_and_a_new_class_is_confirmed(site, page):
    site.post("learn", [{"text": "stolen", "label": "compromised_card"}, {"text": "late", "label": "card"}])
    page.goto(site.url())
    type_in(page, "stolen today")
    page.locator("#other input").focus()
    enter(page, "", presses=2)
    enter(page, "compromised")
    expect(page.get_by_role("option", name="Create the class “compromised”?")).to_be_visible()
    expect(page.locator("#lessons li")).to_have_count(0)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#lesson")).to_have_text("Learned as compromised_card.")
    enter(page, "CARD")
    expect(page.locator("#lesson")).to_have_text("Learned as card.")
    enter(page, "fraud")
    expect(page.get_by_role("option", name="Create the class “fraud”?")).to_be_visible()
    expect(page.locator("#lessons li")).to_have_count(2)
    page.keyboard.press("Enter")
    expect(page.locator("#lesson")).to_have_text("Learned as fraud.")
    assert site.documents() == {"compromised_card": 1, "card": 1, "fraud": 1}


def test_a_slow_lesson_stays_with_its_message_and_model_and_a_lost_reply_is_no_failure(site, page):
    before, other = site.learn_tickets().documents(), Site(site.client, f"{site.model}-b").learn_tickets()
    page.goto(site.url())
    type_in(page, TEXT)
    held = []
    page.route("**/learn?*", lambda request: held.append(request), times=1)
    page.click("[data-label=account]")
    expect(page.locator("#lesson")).to_have_text("Saving as account…")
    page.select_option("#model", other.model)
    expect(page.locator("#lessons .pending")).to_contain_text(f"{TEXT}Saving as account in {site.model}")

    held[0].fetch()  # the server learns it, but the page never hears
    held[0].abort()
    expect(page.locator("#lessons .pending")).to_contain_text("Trying again")
    expect(page.locator("#lessons .learned")).to_contain_text(f"Learned as account in {site.model}")
    expect(page.locator("#lesson")).to_be_empty()
    assert site.documents() == before | {"account": before["account"] + 1}
    assert other.documents() == before


def test_a_lesson_is_dated_by_the_server_when_the_browsers_clock_is_wrong(site, page):
    page.clock.set_system_time("2099-01-01")
    page.goto(site.learn_tickets().url())
    type_in(page, TEXT)
    click(page, "account")
    (taught,) = site.get("records?limit=1")["records"]
    assert site.post("learn", {"id": taught["id"], "label": "billing"})["corrected"] == 1
