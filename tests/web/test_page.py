"""The page's frame and its Live view, and the API reference, in Chromium."""

import re

from playwright.sync_api import expect

from stream_nb.demo import tickets
from tests.browser import PHONE, enter, fits_the_screen
from tests.messages import FOOTERS, as_mail
from tests.services import RedisServer
from tests.web.site import Site

AWKWARD = ['<img src=x onerror="alert(1)">', 'a:{"$b"}', "two\nlines", "constructor", "__proto__"]


def test_type_and_see_why(site, page):
    page.goto(site.learn_tickets().url())
    expect(page.locator("#facts")).to_contain_text("192 messages learned")
    expect(page.locator("#idle")).to_be_visible()

    text = "😀 Refund my INVOICE, 申请退款"
    page.keyboard.type(text)
    expect(page.locator("#evidence .reading")).to_have_text(text)
    served = site.post("tag?preview=true&explain=true", {"text": text})
    expect(page.locator("#verdict")).to_have_text(f"billing {served['confidence']:.1%} sure")
    assert {"Refund", "INVOICE"} <= set(page.locator("mark.for").all_inner_texts())
    weights = {one["feature"]: one["weight"] for one in served["explanation"]["features"]}
    pairs = [f"{pair} {weights[pair]:+.2f}" for pair in ("请退", "退款")]
    assert page.locator("mark", has_text="退").get_attribute("title").split("\n") == pairs
    assert site.get("drift")["class_ratio"]["messages"] == 0


def test_a_mail_is_shown_decoded_with_its_quote_and_notice_set_aside(site, page):
    page.goto(site.learn_tickets().url())
    expect(page.locator("#idle")).to_be_visible()
    body = f"Refund my invoice, I was charged twice{FOOTERS['en'][0]}\n\n> My <b>parcel</b> is late"
    page.keyboard.insert_text(as_mail(body).as_string())
    expect(page.locator("#verdict")).to_contain_text("billing")
    expect(page.locator("#evidence .legend")).to_contain_text("set aside")
    aside = " ".join(page.locator("#evidence .reading .aside").all_inner_texts())
    assert "CONFIDENTIALITY" in aside and "> My <b>parcel</b> is late" in aside and "Refund" not in aside
    assert "invoice" in page.locator("mark.for").all_inner_texts()


def test_alarms_appear_with_their_causes_and_a_reset_shows_its_progress(site, page):
    site.learn_tickets().post("tag", [{"text": record.text} for record in tickets.Stream().baseline()])
    page.goto(site.url())
    expect(page.locator("#signals strong")).to_have_text(["Stable", "Stable", "Taking a baseline"])
    expect(page.locator("#reset")).to_be_visible()

    site.post("tag", [{"text": "parcel courier jackpot zzz jackpot"}] * tickets.WINDOW)
    expect(page.locator("#signal-oov")).to_contain_text("Drift")
    expect(page.locator("#alarms")).to_contain_text(re.compile(r"delivery rose from \d+\.\d% to 100\.0%"))
    expect(page.locator("#oov")).to_contain_text("60.0%, baseline")
    expect(page.locator("#words .chip").first).to_have_text("jackpot")

    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Reset baseline").click()
    expect(page.locator("#signal-oov")).to_contain_text("Taking a baseline0 of 1,800 messages")
    site.post("tag", [{"text": "parcel"}] * 20)
    expect(page.locator("#signal-oov progress")).to_have_attribute("value", "20")


def test_users_text_stays_text_in_every_view_also_on_a_phone(serve, page):
    site = Site(serve(tokenizer="whitespace", await_labels="1h", keep_text=True), "m")
    labels = [*AWKWARD, "w" * 128]
    records = [{"text": f"<b>{i}</b>", "label": label} for i, label in enumerate(labels)]
    site.post("learn", [record | {"id": f"<i>{at}"} for at, record in enumerate(records * 3)])
    site.post("learn", {"id": "<i>wrong", "text": "<b>0</b>", "label": labels[-1]})
    site.post("tag", [{"id": f"<i>m{i}", "text": f"<b>{i}</b> <script>alert(1)</script>"} for i in range(6)])
    page.set_viewport_size(PHONE)
    page.goto(site.url())
    page.fill("#message", "<b>0</b> <i>x")

    expect(page.locator("#verdict strong")).to_have_text(AWKWARD[0])
    expect(page.locator("mark")).to_have_text(["<b>0</b>"])
    expect(page.locator("#words .chip")).to_have_text(["<script>alert(1)</script>"])
    for panel in ("#probabilities", "#ratios"):
        assert sorted(page.locator(f"{panel} .name").all_text_contents()) == sorted(labels)
    page.locator("#probabilities button", has_text="lines").click()
    expect(page.locator("#lesson")).to_contain_text("Learned")
    assert site.documents()["two\nlines"] == 4

    views = {
        "Review": "<script>",
        "Doubtful": "<i>wrong",
        "Learned": "<i>0",
        "Quality": "<img",
        "Live": "<img",
    }
    for view, text in views.items():
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.locator(f"#view-{view.lower()}")).to_contain_text(text)
        assert page.locator("main img, main i, main script").count() == 0
        assert fits_the_screen(page), view


def test_all_of_150_classes_can_be_read_on_a_phone_the_changed_ones_first(site, page):
    labels = [f"card_payment_not_recognised_by_the_merchant_{n:03}" for n in range(150)]
    site.post("learn", [{"text": f"w{n}x", "label": label} for n, label in enumerate(labels)])
    site.post("tag", [{"text": f"w{n % 150}x"} for n in range(tickets.WINDOW + tickets.BASELINE)])
    site.post("tag", [{"text": "w140x"}] * 150)
    page.set_viewport_size(PHONE)
    page.goto(site.url())
    names = page.locator("#ratios .name")
    expect(names.first).to_have_text(labels[140])
    expect(names).to_have_count(8)
    page.get_by_role("button", name="Show all 150 classes").click()
    assert sorted(names.all_text_contents()) == labels
    assert names.evaluate_all("names => names.every(name => name.scrollWidth <= name.clientWidth)")
    assert fits_the_screen(page)

    names.last.scroll_into_view_if_needed()
    page.route("**/v1/**", lambda request: request.abort())
    expect(page.locator("#problem")).to_be_in_viewport()


def test_figures_look_stale_within_seconds_of_a_hang(site, page):
    page.clock.install()
    page.goto(site.learn_tickets().url())
    expect(page.locator("#signals")).to_have_css("opacity", "1")
    held = []
    page.route("**/drift", lambda request: held.append(request))
    with page.expect_request("**/drift"):
        pass
    page.clock.run_for(3000)
    expect(page.locator("#problem")).to_contain_text("out of date", timeout=1000)
    expect(page.locator("#signals")).to_have_css("filter", "grayscale(1)")
    page.unroute("**/drift")
    expect(page.locator("#problem")).to_be_hidden()


def test_from_token_and_empty_store_to_a_named_model_by_keyboard_alone(serve, page):
    client = serve(token="s3cret")
    page.goto(str(client.base_url))
    expect(page.locator("#token")).to_be_focused()
    enter(page, "wrong 密码")
    expect(page.locator("#login-error")).to_have_text("The server refused that token.")
    enter(page, "s3cret")
    expect(page.locator("#verdict")).to_contain_text("does not exist yet")

    page.locator("#new-model").press("Enter")
    enter(page, "no spaces")
    expect(page.locator("#name-error")).not_to_be_empty()
    page.keyboard.press("Control+a")
    enter(page, "mail")
    expect(page.locator("#model")).to_have_value("mail")

    def teach(text, label):
        page.locator("#message").fill(text)
        expect(page.locator("#verdict")).to_contain_text("Give this message a label")
        page.keyboard.press("Tab")
        enter(page, label, presses=2)
        expect(page.locator("#lesson")).to_have_text(f"Learned as {label}.")

    teach("win a prize", "spam")
    expect(page.locator("#verdict")).to_contain_text("Now type another message")
    teach("lunch at noon", "ham")
    expect(page.locator("#verdict strong")).to_have_text("ham")
    assert client.get("/v1/models", headers={"Authorization": "Bearer s3cret"}).json()["models"] == ["mail"]


def test_switching_models_and_living_through_an_outage(serve, page, mail):
    with RedisServer(appendonly="yes", appendfsync="always") as redis:
        site = Site(serve(redis.url), "tickets").learn_tickets()
        Site(site.client, "mail").post("learn", mail)
        page.goto(site.url())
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


def test_the_references_example_warns_and_harms_nothing(serve, page, mail):
    site = Site(serve(), "mail")
    site.post("learn", [record | {"id": f"t-{at}"} for at, record in enumerate(mail)])
    before = site.get("records")["records"]
    page.goto(f"{site.client.base_url}/docs")
    paths = site.client.get("/openapi.json").json()["paths"]
    expect(page.locator("#routes details")).to_have_count(sum(map(len, paths.values())))
    expect(page.locator("details", has_text="Tag records").locator(".banner")).to_have_count(0)
    learn = page.locator("details", has_text="/v1/models/{model}/learn")
    learn.locator("summary").click()
    expect(learn.locator(".banner")).to_contain_text("changes the model")
    expect(learn.get_by_label("model")).to_have_value("mail")
    page.once("dialog", lambda question: question.dismiss())
    learn.get_by_role("button", name="Send").click()
    assert site.get("records")["records"] == before
    page.once("dialog", lambda question: question.accept())
    learn.get_by_role("button", name="Send").click()
    expect(learn.locator("pre")).to_contain_text('"learned": 1')
    assert site.get("records")["records"][1:] == before
    assert site.documents().keys() == {"垃圾", "正常"}
    assert site.client.get("/v1/models").json()["models"] == ["mail"]
