"""Serves the web app for a test, and gives it logged-in clients: over plain HTTP, and in a real browser."""

import re
import threading
from contextlib import contextmanager

import requests
import uvicorn

from novapay_assets.web.app import create_app
from novapay_assets.web.server import listen
from novapay_assets.web.users import Users

PASSWORD = "a long password"
TEAM = {
    "ana": ["analyst"],
    "ben": ["analyst"],
    "cleo": ["controller"],
    "dirk": ["controller"],
    "vic": ["viewer"],
}


def add_team(site, names=tuple(TEAM)):
    for name in names:
        Users(site.home).add(name, PASSWORD, TEAM[name])


@contextmanager
def served(site):
    """Yields the app's URL, and the app. The test runs the passes itself."""
    app = create_app(site.home)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1))
    with listen("127.0.0.1", 0) as listening:
        thread = threading.Thread(target=server.run, args=[[listening]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}", app
        finally:
            server.should_exit = True
            thread.join()


class Client(requests.Session):
    """A visitor with no script, who follows no redirect."""

    def __init__(self, url, name=None):
        super().__init__()
        self.url, self.trust_env = url, False
        if name:
            assert self.log_in(name).status_code == 303

    def request(self, method, path, **more):
        return super().request(method, self.url + path, **more | {"allow_redirects": False, "timeout": 600})

    def token(self, path="/activity"):
        return re.search(r'name="csrf_token" value="([^"]+)"', self.get(path).text)[1]

    def log_in(self, name, password=PASSWORD, path="/login"):
        return self.post(path, {"name": name, "password": password, "csrf_token": self.token("/login")})

    def submit(self, path, files=None, **fields):
        return self.post(path, {"csrf_token": self.token()} | fields, files=files)


class Person:
    """Someone in their own browser. A script error or a request to another host fails the test."""

    def __init__(self, browser, url, name=None, width=1360):
        self.url, self.problems = url, []
        self.page = page = browser.new_context(viewport={"width": width, "height": 900}).new_page()
        page.set_default_timeout(180_000)
        page.on("pageerror", lambda error: self.problems.append(error.message))
        page.on("console", lambda line: "Content Security" in line.text and self.problems.append(line.text))
        page.route(
            lambda to: not to.startswith(url),
            lambda route: (self.problems.append(route.request.url), route.abort()),
        )
        if name:
            self.open("/login")
            self.log_in(name)

    def log_in(self, name):
        self.page.get_by_label("Name").fill(name)
        self.page.get_by_label("Password").fill(PASSWORD)
        self.press("Enter")

    def settle(self):
        self.page.wait_for_selector("main:not([data-incomplete])")
        assert self.problems == []
        assert "Something went wrong" not in self.page.title(), self.sees()

    def open(self, path):
        self.page.goto(self.url + path)
        self.settle()

    def press(self, key):
        """Presses a key that opens another page."""
        with self.page.expect_navigation():
            self.page.keyboard.press(key)
        self.settle()

    def click(self, name, role="button"):
        """Clicks the first button or link with this name, which opens another page."""
        with self.page.expect_navigation():
            self.page.get_by_role(role, name=name).first.click()
        self.settle()

    def tick(self, name):
        self.page.get_by_role("checkbox", name=name).first.check()

    def fill(self, label, text):
        self.page.get_by_label(label, exact=True).fill(text)

    def confirm(self, reason):
        self.fill("Reason", reason)
        self.click("Confirm")

    def sees(self, selector="main"):
        return " ".join(self.page.inner_text(selector).split())

    def waits_for(self, text, selector="#updates"):
        self.page.locator(selector).filter(
            has_text=re.compile(r"\s+".join(map(re.escape, text.split())))
        ).first.wait_for()
