"""Headless Chromium for the page's tests. A script error, policy violation or outside request fails them."""

from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page, expect, sync_playwright

from tests.services import program
from tests.services.node import package

PHONE = {"width": 320, "height": 640}

expect.set_options(timeout=30_000)


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-gpu"])


@contextmanager
def watched_page(browser: Browser) -> Iterator[Page]:
    """A page with storage of its own, as another person would have."""
    page, faults = browser.new_page(viewport={"width": 1200, "height": 800}), []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
    yield page
    page.close()
    assert faults == [], faults


def enter(page: Page, text: str, presses: int = 1) -> None:
    page.keyboard.type(text)
    for _ in range(presses):
        page.keyboard.press("Enter")


def fits_the_screen(page: Page) -> bool:
    return page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def serious_faults(page: Page) -> list[str]:
    """What axe-core finds on the page as it is now."""
    page.evaluate((package("axe-core") / "axe.min.js").read_text())
    found = page.evaluate("axe.run({ preload: false }).then(({ violations }) => violations)")
    serious = [one for one in found if one["impact"] in ("serious", "critical")]
    return [f"{one['id']}: {node['html'][:200]}" for one in serious for node in one["nodes"]]
