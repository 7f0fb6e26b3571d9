"""Opens a real browser, for the tests of the report and of Dagster's UI."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def browsing():
    """Yields a page that can load only files and loopback addresses.

    All other requests are blocked, and their URLs are listed in `page.strayed`.
    """
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert chromium, "The tests need Chromium or Chrome on PATH."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page = browser.new_page(viewport={"width": 1800, "height": 1000})
        page.set_default_timeout(120_000)
        page.strayed = []

        def refuse(route):
            page.strayed.append(route.request.url)
            route.abort()

        page.route(lambda url: not url.startswith(("file:", "http://127.0.0.1:")), refuse)
        try:
            yield page
        finally:
            browser.close()
