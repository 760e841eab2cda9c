"""A browser, for the tests of report.html."""

import pytest
from playwright.sync_api import sync_playwright

from covmodel.report import write_report
from covmodel.report.limits import Limits
from tests.support.browser import CHROMIUM


@pytest.fixture(scope="module")
def tab():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        page = browser.new_page()
        seen = []
        page.on("console", lambda message: seen.append(message.text))
        page.on("pageerror", lambda error: seen.append(error.stack))
        page.on("dialog", lambda dialog: (seen.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.is_navigation_request() or seen.append(request.url))
        yield page, seen
        browser.close()


@pytest.fixture
def show(tab, tmp_path):
    """Give a function that opens a result's report. The page may not log, throw, alert or request anything."""
    page, seen = tab
    seen.clear()

    def open_report(result, **limits):
        write_report(result, tmp_path / "report.html", Limits(**limits))
        page.goto("about:blank")  # or only the part after # would change
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("main")
        return page

    yield open_report
    assert seen == []
