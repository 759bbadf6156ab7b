import pytest
from playwright.sync_api import expect

from tests.console.browser import chromium

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running in this thread, so it must be gone before tests that run their own."""
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    """`page.asked` gathers every address that it asks for. A script's error or a policy's refusal fails the test."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 900}), []
    page.set_default_timeout(60_000)
    page.asked = []
    page.on("request", lambda request: page.asked.append(request.url))
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def show(page, tmp_path):
    def shown(html):
        (tmp_path / "page.html").write_bytes(html)
        page.goto((tmp_path / "page.html").as_uri())
        return page

    return shown
