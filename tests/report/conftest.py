import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

import gpucyto as gc

PROGRAMS = {"chromium": ("chromium", "chromium-browser", "google-chrome"), "firefox": ("firefox-esr", "firefox")}


@pytest.fixture(scope="module", params=PROGRAMS)
def browser(request):
    """The system's own. Playwright drives a stock Firefox through WebDriver BiDi."""
    program = next(filter(None, map(shutil.which, PROGRAMS[request.param])), None)
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {request.param} on PATH")
    channel = "moz-firefox" if request.param == "firefox" else None
    with sync_playwright() as playwright:
        browser = getattr(playwright, request.param).launch(executable_path=program, channel=channel)
        yield browser
        browser.close()


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a result's tree. The page may raise no error, and ask for nothing but itself."""
    as_it_is = dict.fromkeys(("color_scheme", "reduced_motion", "forced_colors", "contrast"), "null")  # for Firefox
    page = browser.new_page(viewport={"width": 1366, "height": 768}, **as_it_is)
    page.set_default_timeout(10_000)
    errors = []
    requests = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))

    def open_report(result, comparisons=()):
        gc.write_report(result, tmp_path / "report.html", comparisons)
        page.goto((tmp_path / "report.html").as_uri() + "#tree")
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_report
    page.close()
    assert not errors
    assert all(url.startswith((tmp_path.as_uri(), "data:", "blob:")) for url in requests)
