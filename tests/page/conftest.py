"""A Chromium tab that notes everything a page should never do."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

MARKUP = "<img src=x onerror=alert(1)><!--<script>$state &amp;"
CLOSING_MARKUP = f"</script></pre>{MARKUP}"


# Playwright runs an event loop in this thread, which other modules' asyncio.run would meet.
@pytest.fixture(scope="module")
def browser():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not chromium:
        pytest.skip("no chromium on PATH: install it, or set CHROMIUM")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        yield browser
        browser.close()


@pytest.fixture
def tab(browser):
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.faults, page.requested = [], []
    page.on("pageerror", lambda error: page.faults.append(error))
    page.on("dialog", lambda dialog: (page.faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda said: "net::ERR" in said.text or page.faults.append(said.text))
    page.on("request", lambda request: page.requested.append(request.url))
    yield page
    page.close()
    assert page.faults == []
