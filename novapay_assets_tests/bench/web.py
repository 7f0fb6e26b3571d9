"""Measures the web app's pages with five people using them, and what their use costs a file's score."""

import random
import re
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from html import unescape

from novapay_assets.books.periods.as_of import snapshot_at
from novapay_assets.risk.cases import exposure, queue
from novapay_assets_tests.bench import homes
from novapay_assets_tests.daemon import eventually
from novapay_assets_tests.web.served import TEAM, Client, add_team

_MARKED = "1234.56"
_SIGNAL = f'\n[signals.marked]\nwhen = "amount_eur = {_MARKED}"\npoints = 100\n'
# The seconds for which a person looks at a page.
_THINKING = (2, 8)
_OTHER_PAGES = ("/", "/cases", "/risk", "/quarantine", "/files", "/payouts", "/close")


def open_cases(site):
    return exposure.count(queue.open_alerts(snapshot_at(site.home)))


def fill_the_queue(site, cases):
    """Adds a day on which so many customers are flagged that at least this many cases are open."""
    lines, customer = homes.held_back(site, 1), homes.COLUMNS.index("customer_id")
    site.configure(policy=site.home.policy_file.read_text() + _SIGNAL)
    missing, flagged = cases - open_cases(site), set()
    for at, line in enumerate(lines):
        cells = line.split(",")
        if (
            len(flagged) < 1.05 * missing
            and len(cells) == len(homes.COLUMNS)
            and cells[2] == "EUR"
            and "payment" in cells
        ):
            flagged.add(cells[customer])
            lines[at] = ",".join([cells[0], _MARKED, *cells[2:]])
    # The simulator goes on only in a home whose files are all named like its own.
    site.land({"transactions/simulated-flagged-2000-01-01.csv": homes.HEADER + "".join(lines)})
    homes.run(site)
    add_team(site)


def p95(seconds):
    return sorted(seconds)[-(-95 * len(seconds) // 100) - 1]


class Team:
    """Two analysts judge one case after another. The three others go from page to page."""

    def __init__(self, url):
        self.url, self._stop, self._failures = url, threading.Event(), []
        # By page, the seconds until the first answer, and until the page was whole and current.
        self.answered, self.whole = defaultdict(list), defaultdict(list)

    def _open(self, client, path):
        """Loads a page as the script does."""
        name, started = "a case" if path.startswith("/cases/") else path, time.perf_counter()
        answer = client.get(path)
        self.answered[name].append(time.perf_counter() - started)
        if "data-incomplete" in answer.text:
            answer = client.get(path, headers={"X-Whole-Page": "1"})
        self.whole[name].append(time.perf_counter() - started)
        assert answer.status_code == 200, (path, answer.text[-2000:])
        return answer.text

    def _judge(self, client, page):
        form = page.partition('id="judging"')[2].partition("</form>")[0]
        fields = {
            name: unescape(value) for name, value in re.findall(r'name="(\w+)"[^>]*? value="([^"]*)"', form)
        }
        if "transactions" not in fields:
            return client.get("/next-case").headers["location"]
        started = time.perf_counter()
        answer = client.post("/verdicts", fields | {"verdict": "good"})
        for times in (self.answered, self.whole):
            times["a verdict"].append(time.perf_counter() - started)
        return answer.headers.get("location") or client.get("/next-case").headers["location"]

    def _work(self, name):
        client, chance = Client(self.url, name), random.Random(name)
        client.cookies.set("novapay_script", "1")
        is_analyst = "analyst" in TEAM[name]
        path = client.get("/next-case").headers["location"] if is_analyst else "/"
        try:
            while not self._stop.is_set():
                page = self._open(client, path)
                self._stop.wait(chance.uniform(*_THINKING))
                client.get("/status")
                path = self._judge(client, page) if is_analyst else chance.choice(_OTHER_PAGES)
        except Exception as error:
            self._failures.append(error)

    @contextmanager
    def working(self):
        eventually(lambda: Client(self.url).get("/login"))
        people = [threading.Thread(target=self._work, args=[name]) for name in TEAM]
        for person in people:
            person.start()
        try:
            yield
        finally:
            self._stop.set()
            for person in people:
                person.join()
        assert not self._failures, self._failures
