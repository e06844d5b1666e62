"""A team at work in Chromium: on Redis, with Kafka workers, two servers and a proxy's path prefix."""

import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from playwright.sync_api import expect

from stream_nb import Classifier
from stream_nb.demo import tickets
from tests.browser import PHONE, enter, fits_the_screen, serious_faults, watched_page
from tests.kafka.rig import Rig
from tests.services import RedisServer
from tests.services.topics import Topics
from tests.web.site import Site
from tests.web.test_page_review import shown

VIEWS = "Live", "Review", "Doubtful", "Learned", "Quality", "Candidate", "Team", "All models"


@contextmanager
def under_a_prefix(url):
    """A proxy that has the server at /tools/nb/, and nothing elsewhere."""

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/tools/nb/"):
                return self.send_error(404)
            body, path = (
                self.rfile.read(int(self.headers["Content-Length"] or 0)),
                self.path.removeprefix("/tools/nb"),
            )
            reply = client.request(self.command, path, content=body, headers=dict(self.headers))
            self.send_response_only(reply.status_code)
            for header in reply.headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply.content)

        do_POST = do_GET

    with (
        httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
        ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy,
    ):
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}/tools/nb/"
        finally:
            proxy.shutdown()


def go(page, view):
    page.locator("#views").get_by_role("link", name=view, exact=True).press("Enter")


def answering(page):
    """Accepts each question, and gives the list that gathers them."""
    questions = []
    page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
    return questions


def search(page, **fields):
    go(page, "Learned")
    for name in ("contains", "id", "where", "by"):
        page.fill(f"#search [name={name}]", fields.get(name, ""))
    page.keyboard.press("Enter")


def test_two_reviewers_and_a_lead_at_work(serve, cli, brokers, browser, model_name):
    with ExitStack() as stack:
        redis, topics = stack.enter_context(RedisServer()), stack.enter_context(Topics(brokers))
        rig, feedback, messages = Rig(cli, topics, redis.url, model_name), topics.create(), topics.create()
        topics.send(
            feedback, [{"id": r.id, "text": r.text, "label": r.label} for r in tickets.load("history")]
        )
        rig.drain("learn", feedback, "--await-labels", "1h", "--keep-text", "--meta-field", "customer")
        traffic = {record.text: record for record in tickets.load("traffic")}
        topics.send(messages, [{"id": r.id, "text": r.text, "customer": "c-1"} for r in traffic.values()])
        rig.drain("tag", messages)
        nb = stack.enter_context(Classifier(redis.url, model_name))
        first, second = (str(serve(redis.url).base_url) for _ in range(2))
        ann, bob, lead = pages = [stack.enter_context(watched_page(browser)) for _ in range(3)]
        urls = first, second, stack.enter_context(under_a_prefix(second))
        for page, url, name in zip(pages, urls, ("ann", "bob", "lea"), strict=True):
            token = nb.token.create(name, "admin" if page is lead else "review", model_name)["token"]
            page.add_init_script(f"sessionStorage.setItem('stream-nb.token', '{token}')")
            page.goto(f"{url}#review" if page is not lead else url)
            expect(page.locator("#own-name")).to_have_value(name)
        expect(ann.get_by_role("link", name="Team")).to_be_hidden()

        text = shown(ann)
        assert shown(bob) != text
        ann.keyboard.press("1")
        expect(ann.locator("#lessons .learned")).to_have_count(1)
        id_ = traffic[text].id
        for page in (ann, bob):
            search(page, id=id_)
            expect(page.locator("#records > li")).to_have_count(1)
        expect(bob.locator("#records > li")).to_contain_text("by ann")
        expect(bob.locator("#records").get_by_role("button", name="Undo")).to_have_count(0)
        for page, label in ((bob, "bobs"), (ann, "anns")):
            page.get_by_role("button", name="Change…").press("Enter")
            enter(page, label, presses=2)
            expect(page.locator("#lessons li").first).not_to_contain_text("Saving")
        expect(ann.locator("#lessons .outdated")).to_contain_text("bob labelled it bobs")
        assert next(nb.records(id=id_))["label"] == "bobs"
        ann.get_by_role("button", name="Use mine").press("Enter")
        expect(ann.locator("#lessons .learned")).to_have_count(2)

        questions = answering(lead)
        go(lead, "Team")
        expect(lead.locator("#people tr", has_text="bob")).to_contain_text("11 (100.0%)")
        lead.get_by_role("button", name="Take all back: ann").press("Enter")
        expect(lead.locator("#log")).to_contain_text("lea revert")
        assert "labels of 1 record?" in questions.pop() and next(nb.records(id=id_))["by"] == "bob"

        search(lead, where="customer=c-1")
        expect(lead.locator("#learned-status")).to_have_text("1 record, and 63 awaiting messages")
        lead.locator("#erase-found").press("Enter")
        expect(lead.locator("#bulk-status")).to_contain_text("Erased 64 records.")
        assert "Erase 64 records" in questions.pop()
        for page in (ann, bob):
            expect(page.locator("body")).not_to_contain_text(text)

        go(lead, "Quality")
        lead.locator("#target-value").click()
        enter(lead, "90")
        expect(lead.locator("#figures")).to_contain_text("90.0%It is too early to tell")
        go(lead, "Candidate")
        lead.select_option("#build [name=ngrams]", "2")
        lead.get_by_role("button", name="Build").press("Enter")
        expect(lead.locator("#scores")).to_contain_text("Candidate's accuracy")
        lead.locator("#promote").press("Enter")
        expect(lead.locator("#candidate-status")).to_contain_text("is now the live model")
        assert [one["action"] for one in nb.log()] == ["promote", "configure", "erase", "revert"]

        nb.token.revoke("bob")
        expect(bob.locator("#login")).to_be_visible()


def test_on_an_open_server_undo_spares_a_colleagues_equal_label(site, page, browser):
    site.learn_tickets().post("tag", {"id": "m", "text": "my parcel is late"})
    page.goto(site.url("review"))
    shown(page)
    page.fill("#own-name", "Zoë 李")
    page.locator("#review").focus()
    page.keyboard.press("1")
    expect(page.locator("#lessons .learned")).to_have_count(1)
    (own,) = site.get("records?id=m")["records"]
    site.client.post(
        f"{site.route}/learn", json={"id": "m", "label": own["label"]}, headers={"X-Reviewer": "bob"}
    )
    page.keyboard.press("u")
    expect(page.locator("#lessons .undone")).to_contain_text("A later label stays")
    assert (own["by"], site.get("records?id=m")["records"][0]["by"]) == ("Zoë 李", "bob")


def test_a_duplicated_tab_gets_other_messages(site, page):
    site.learn_tickets().tag_tickets()
    page.goto(site.url("review"))
    first = shown(page)
    with page.expect_popup() as opened:  # it starts with a copy of this tab's storage
        page.evaluate("window.open(location.href)")
    assert shown(opened.value) != first
    opened.value.close()
    page.reload()
    assert shown(page) == first


def test_a_tag_token_leaves_the_box_for_another(serve, page):
    page.goto(str(serve(token="all", tag_token="ask").base_url))
    expect(page.locator("#token")).to_be_focused()
    enter(page, "ask")
    expect(page.locator("#login-error")).to_have_text("That token can only tag.")
    page.reload()
    expect(page.locator("#token")).to_be_focused()
    enter(page, "all")
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("#login")).to_be_visible()


def test_many_models_are_searched_and_those_in_trouble_are_listed(serve, page, mail):
    client = serve(likelihood="multinomial", await_labels="1h")
    for number in range(210):
        Site(client, f"ws-{number}").post("learn", mail)
    Site(client, "ws-99").post("tag", [{"id": number, "text": "优惠"} for number in range(500)])
    page.goto(Site(client, "ws-1").url())
    page.locator("#find-model").fill("-207")
    page.keyboard.press("Enter")
    expect(page.locator("#model")).to_have_value("ws-207")
    page.go_back()
    expect(page.locator("#model")).to_have_value("ws-1")
    go(page, "All models")
    expect(page.locator("#overview-status")).to_have_text("1 of 210 models")
    page.get_by_role("link", name="Long queue: ws-99").click()
    expect(page.locator("#review-count")).to_have_text("500 messages waiting")

    page.route("**/v1/**", lambda request: request.abort())
    page.select_option("#model", "ws-0")
    expect(page.locator("#facts")).to_be_empty()
    expect(page.locator("#review-card")).to_be_hidden()
    page.click("#new-model")
    enter(page, "a/b")
    expect(page.locator("#name-error")).to_contain_text("letters, digits, dots")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_each_view_fits_a_phone_and_axe_finds_nothing_serious(site, page, scheme):
    site.learn_tickets().tag_tickets()
    lessons = [{"id": r.id, "text": r.text, "label": r.label} for r in tickets.MISLABELLED]
    site.client.post(f"{site.route}/learn", json=lessons, headers={"X-Reviewer": "ann"})
    site.post("rebuild", {"ngrams": 2})
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size(PHONE)
    page.goto(site.url())
    page.fill("#message", "refund my parcel")
    filled = (
        "#probabilities",
        "#review-card",
        "#doubts li",
        "#records li",
        "#target",
        "#scores *",
        "#people",
        "#overview-status",
    )
    for view, part in zip(VIEWS, filled, strict=True):
        go(page, view)
        expect(page.locator(part).first).to_be_visible()
        assert (view, serious_faults(page), fits_the_screen(page)) == (view, [], True)
        heights = page.locator("button:visible, select:visible").evaluate_all(
            "all => all.map(one => one.offsetHeight)"
        )
        assert min(heights) >= 44, view
    page.goto(f"{site.client.base_url}/docs")
    expect(page.locator("#schemas details").first).to_be_visible()
    page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
    assert fits_the_screen(page)
    page.locator("details").evaluate_all("all => all.slice(2).forEach(one => one.remove())")
    assert serious_faults(page) == []
