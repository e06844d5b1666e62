"""The page in headless Chromium. Any script error, policy violation or outside request fails a test."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from stream_nb.demo import tickets
from tests.services import RedisServer, program

LEARN, TAG = "/v1/models/tickets/learn", "/v1/models/tickets/tag"
AWKWARD = ['<img src=x onerror="alert(1)">', 'a:{"$b"}', "two\nlines", "constructor", "__proto__"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(viewport={"width": 1200, "height": 800}), []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
    yield page
    page.close()
    assert faults == []


def trained(client):
    client.post(LEARN, json=[{"text": r.text, "label": r.label} for r in tickets.load("history")])
    return client


def documents(client, model="tickets"):
    return {label: c["documents"] for label, c in client.get(f"/v1/models/{model}").json()["classes"].items()}


def test_type_see_why_correct_and_undo(serve, page):
    client = trained(serve())
    before = documents(client)
    page.goto(str(client.base_url))
    expect(page.locator("#facts")).to_contain_text("192 messages learned")
    expect(page.locator("#idle")).to_be_visible()

    text = "😀 Refund my INVOICE, 我要退款"
    page.keyboard.type(text)
    expect(page.locator("#reading")).to_have_text(text)
    served = client.post(f"{TAG}?preview=true", json={"text": text}).json()
    expect(page.locator("#verdict")).to_have_text(f"billing {served['confidence']:.1%} sure")
    assert {"Refund", "INVOICE"} <= set(page.locator("mark.for").all_inner_texts())
    assert "退款" in "".join(page.locator("mark.for").all_inner_texts())

    for label in ("delivery", "account"):
        page.locator(f"[data-label={label}]").dblclick(delay=100)
        expect(page.locator(f"[data-label={label}]")).to_have_attribute("aria-pressed", "true")
        assert documents(client) == before | {label: before[label] + 1}
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#lesson")).to_have_text("Unlearned.")
    assert documents(client) == before
    assert client.get("/v1/models/tickets/drift").json()["class_ratio"]["messages"] == 0


def test_alarms_appear_with_their_causes_and_can_be_reset(serve, page):
    client, stream = (
        trained(serve(drift_window=tickets.WINDOW, drift_baseline=tickets.BASELINE)),
        tickets.Stream(),
    )
    client.post(TAG, json=[{"text": record.text} for record in stream.baseline()])
    page.goto(str(client.base_url))
    expect(page.locator(".signal strong")).to_have_text(["Stable", "Stable", "Too little data"])

    client.post(TAG, json=[{"text": "parcel courier jackpot zzz jackpot"}] * tickets.WINDOW)
    expect(page.locator("#signal-oov")).to_contain_text("Drift")
    expect(page.locator("#alarms")).to_contain_text(re.compile(r"delivery rose from \d+\.\d% to 100\.0%"))
    expect(page.locator("#oov")).to_contain_text("60.0%, baseline")
    expect(page.locator(".chip").first).to_have_text("jackpot")
    page.set_viewport_size({"width": 320, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Reset baseline").click()
    expect(page.locator("#idle")).to_be_visible()


def test_users_text_stays_text_also_on_a_narrow_screen(serve, page):
    client = serve(tokenizer="whitespace")
    labels = [*AWKWARD, "w" * 128]
    client.post(LEARN, json=[{"text": f"<b>{i}</b>", "label": label} for i, label in enumerate(labels)])
    client.post(TAG, json=[{"text": f"<b>{i}</b> <script>alert(1)</script>"} for i in range(len(labels))])
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(str(client.base_url))
    page.fill("#message", "<b>0</b> <i>x")

    expect(page.locator("#verdict strong")).to_have_text(AWKWARD[0])
    expect(page.locator("mark")).to_have_text(["<b>0</b>"])
    expect(page.locator(".chip")).to_have_text(["<script>alert(1)</script>"])
    for panel in ("#probabilities", "#ratios"):
        assert sorted(page.locator(f"{panel} .name").all_text_contents()) == sorted(labels)
    assert page.locator("main img, main i, main script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    page.locator("#probabilities button", has_text="lines").click()
    expect(page.locator("#lesson")).to_contain_text("Learned")
    assert documents(client) == dict.fromkeys(labels, 1) | {"two\nlines": 2}


def test_from_token_and_empty_store_to_a_model_by_keyboard_alone(serve, page):
    page.goto(str(serve(token="s3cret").base_url))

    def enter(text):
        page.keyboard.type(text)
        page.keyboard.press("Enter")

    expect(page.locator("#token")).to_be_focused()
    enter("wrong 密码")
    expect(page.locator("#login-error")).to_have_text("The server refused that token.")
    enter("s3cret")
    expect(page.locator("#verdict")).to_contain_text("does not exist yet")

    for text, label in (("win a prize", "spam"), ("lunch at noon", "ham")):
        page.locator("#message").fill(text)
        expect(page.locator("#verdict")).to_contain_text("needs two classes")
        page.keyboard.press("Tab")
        enter(label)
        expect(page.locator("#lesson")).to_have_text(f"Learned as {label}.")
    expect(page.locator("#verdict strong")).to_have_text("ham")

    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#facts")).to_contain_text("2 messages learned · 1 class")


def test_switching_models_and_living_through_an_outage(serve, page, mail):
    with RedisServer(appendonly="yes", appendfsync="always") as redis:
        client = trained(serve(redis.url))
        client.post("/v1/models/mail/learn", json=mail)
        page.goto(f"{client.base_url}?model=tickets")
        page.fill("#message", "优惠 refund")
        expect(page.locator("#verdict strong")).to_have_text("billing")
        page.select_option("#model", "mail")
        expect(page.locator("#verdict strong")).to_have_text("垃圾")

        redis.kill()
        expect(page.locator("#problem")).to_contain_text("Trying again")
        page.fill("#message", "会议")
        expect(page.locator("#verdict")).to_have_class("error")
        redis.start()
        expect(page.locator("#verdict strong")).to_have_text("正常")
        expect(page.locator("#problem")).to_be_hidden()


def test_reference_lists_the_routes_and_tries_one(serve, page):
    client = serve()
    page.goto(f"{client.base_url}/docs")
    expect(page.locator("#routes details")).to_have_count(len(client.get("/openapi.json").json()["paths"]))
    learn = page.locator("details", has_text="Learn records")
    learn.locator("summary").click()
    learn.get_by_role("button", name="Send").click()
    expect(learn.locator("pre")).to_contain_text('"learned": 1')
    assert documents(client, "default") == {"billing": 1}
