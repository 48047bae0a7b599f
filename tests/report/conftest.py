import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield (chromium_browser := playwright.chromium.launch(executable_path=chromium))
        chromium_browser.close()


@pytest.fixture
def page(browser):
    """An offline browser page, 1280 pixels wide. A JavaScript error or a network request fails the test."""
    context, errors = browser.new_context(offline=True, viewport={"width": 1280, "height": 800}), []
    browser_page = context.new_page()
    browser_page.set_default_timeout(10_000)
    browser_page.on("pageerror", lambda error: errors.append(error))
    browser_page.on("request", lambda request: request.url.startswith("file:") or errors.append(request.url))
    yield browser_page
    context.close()
    assert errors == []
