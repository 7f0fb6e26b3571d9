"""Does whole jobs in a real browser."""

import csv
import re
from datetime import timedelta

import psutil
import pytest

from novapay_assets_tests.browser import browsing
from novapay_assets_tests.commands import run
from novapay_assets_tests.daemon import eventually, free_port, serving
from novapay_assets_tests.site import NOVAPAY
from novapay_assets_tests.unattended.receivers import webhook
from novapay_assets_tests.web import stories
from novapay_assets_tests.web.served import Client, Person, add_team, served

# Returns what a screen reader could not name, and whether the page is wider than the screen.
FAULTS = """() => [
    ...[...document.querySelectorAll("input:not([type=hidden]), select")]
        .filter((each) => !each.labels.length && !each.ariaLabel).map((each) => each.outerHTML),
    ...(document.querySelectorAll("h1").length === 1 ? [] : ["not one h1"]),
    ...[...document.querySelectorAll("[id]")].map((each) => each.id).filter((id, at, ids) => ids.indexOf(id) <
    at), ...(document.documentElement.scrollWidth > innerWidth ? ["too wide"] : []),
]"""


@pytest.fixture(scope="module")
def browser():
    with browsing() as page:
        yield page.context.browser


@pytest.fixture
def url(site):
    stories.book(site)
    add_team(site)
    with served(site) as (url, _):
        yield url


def upload(person, name, content, kind="A bank statement"):
    person.open("/files")
    person.page.get_by_label("File", exact=True).set_input_files(
        {"name": name, "mimeType": "text/csv", "buffer": content.encode()}
    )
    person.page.get_by_label("It holds").select_option(label=kind)
    person.click("Show how it is read")


def work_a_case(ana, link):
    """Goes from a notification to its case and a linked customer, and judges the case by keyboard."""
    ana.page.goto(link)
    ana.log_in("ana")
    assert ana.sees("h1") == "alice alert"
    assert "+80 points The amount is 1,000 euros or more. amount eur: 3,000.00" in ana.sees("#signals")
    ana.click("mallory", "link")
    assert (ana.sees("h1"), "m1" in ana.sees("#timeline")) == ("mallory in no case", True)
    ana.click("alice", "link")
    ana.click("Add to a list", "link")
    ana.click("Add")
    ana.page.keyboard.type("fnot her card")
    ana.press("Enter")
    assert ana.sees("h1") == "bob/..?x=1 alert"
    ana.waits_for("applied Judge a1 as fraud")
    ana.press("n")
    assert "in quarantine" in ana.sees("#timeline")
    assert not re.search(r"\bheld\b", ana.sees())


def close_the_month(cleo):
    upload(cleo, "march.csv", stories.STATEMENT)
    assert "used 2 records" in cleo.sees()
    cleo.click("Confirm")
    cleo.waits_for("applied Upload march.csv")

    cleo.open("/quarantine?rule=R01")
    assert "e1,40,EURO" in cleo.sees("#records")
    cleo.tick("e1")
    cleo.click("Fix")
    cleo.fill("Currency", "EUR")
    cleo.click("Show the effect")
    assert "shop sales 0.00 40.00" in cleo.sees()
    cleo.confirm("a typo")
    cleo.waits_for("applied Fix 1 record")
    cleo.open("/quarantine")
    cleo.tick("all on this page")
    cleo.click("Write off")
    cleo.confirm("never paid")
    cleo.waits_for("Nothing is held.", "#held")

    cleo.open("/payouts")
    cleo.click("Match…")
    assert "Paid out 500.00 EUR At the bank 495.00 EUR Difference −5.00 EUR" in cleo.sees()
    cleo.confirm("the bank's charge")
    cleo.waits_for("No payout is open.", "#open")

    cleo.open("/close")
    cleo.click("Close the month")
    assert "shop 5,060.00" in cleo.sees()
    cleo.confirm("month-end")
    cleo.waits_for("by cleo: month-end", "#month")
    with cleo.page.expect_download() as download:
        cleo.page.get_by_role("link", name="Download the journal").click()
    assert download.value.suggested_filename == "journal-2025-03.csv"
    return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))


def test_an_analyst_and_a_controller_do_their_jobs_with_the_sensor_running(site, browser):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    site.configure(f'web_url = "{url}"', stories.POLICY)
    add_team(site, ["ana", "cleo"])
    with (
        webhook() as fraud,
        serving([NOVAPAY, "dev", "--web", str(port)], site, NOVAPAY_NOTIFY_FRAUD=fraud.url) as dev,
    ):
        site.land({"transactions/shop/march.csv": stories.PAYMENTS})
        link = re.search(r"http://\S+", eventually(lambda: fraud.taken)[0]["message"])[0]
        eventually(lambda: "alice" in Client(url, "ana").get("/cases").text)
        work_a_case(Person(browser, url), link)
        journal = close_the_month(Person(browser, url, "cleo"))

        started = psutil.Process(dev.process.pid).children(recursive=True)
        (web,) = (each for each in started if "serve" in each.cmdline())
        dev.process.terminate()
        eventually(lambda: not web.is_running() or web.status() == psutil.STATUS_ZOMBIE)

    def balance(account):
        return sum(
            float(row["debit_eur"]) - float(row["credit_eur"]) for row in journal if row["account"] == account
        )

    # The sales are 3,000 + 2,000 + 20, and the 40 that were fixed.
    assert [balance(each) for each in ("sales", "bank", "other", "in_transit")] == [-5060, 495, 5, 0]
    assert site.sql("select transaction_id, is_fraud, decided_by, reason from labels") == [
        ("a1", True, "ana", "not her card")
    ]
    assert site.sql("select list, value, decided_by from lists") == [("blocked", "d-1", "ana")]
    assert site.sql("select distinct decided_by, applied from decisions") == [("cleo", True)]


@pytest.mark.parametrize(
    "is_applied", [False, True], ids=["while the first is pending", "after it was applied"]
)
def test_the_second_to_act_is_told(site, url, browser, is_applied):
    ana, ben, cleo, dirk = (Person(browser, url, name) for name in ("ana", "ben", "cleo", "dirk"))
    for analyst in (ana, ben):
        analyst.open("/search?id=a1")
    ben.waits_for("ana also has this case open")
    for controller in (cleo, dirk):
        controller.open("/quarantine")
        controller.tick("e1")
        controller.click("Write off")
    ana.page.keyboard.type("fstolen")
    ben.page.keyboard.type("gshe called")
    ana.press("Enter")
    cleo.confirm("a test payment")
    assert "pending Write off 1 record" in cleo.sees("#updates")
    if is_applied:
        site.book()
        cleo.waits_for("applied Write off")

    dirk.confirm("not ours")
    assert "cleo has already acted on this, just now. Write off 1 record: “a test payment”" in dirk.sees()
    ben.press("Enter")
    assert "ana has already acted on this, just now. Judge a1 as fraud: “stolen”" in ben.sees()
    assert (
        len(list(site.path.glob("landing/labels/*"))) == len(list(site.path.glob("landing/decisions/*"))) == 1
    )
    ben.tick("Record my verdict too")
    ben.click("Save the verdict")
    site.book()
    ben.waits_for("applied Judge a1 as good")
    ben.open("/search?id=a1")
    assert re.search("good by ben: “she called”.*fraud by ana: “stolen”", ben.sees("#verdicts"))


def test_many_cases_are_judged_after_a_preview_and_a_stopped_sensor_is_named(site, url, browser, monkeypatch):
    ana = Person(browser, url, "ana")
    ana.open("/cases")
    ana.page.keyboard.type("jxjjx")
    ana.click("Good")
    assert "In 2 open cases, with €4,000.00 at stake" in ana.sees()
    assert list(site.path.glob("landing/labels/*")) == []
    ana.click("Save the verdict")
    assert ana.sees("#totals").startswith("Open cases 1 At stake €2,000.00")
    monkeypatch.setattr("novapay_assets.web.activity._STALLED_AFTER", timedelta(0))
    ana.waits_for("No pass seems to be running")

    # A label that a provider sends while the case is open is not overturned unseen.
    ana.click("bob", "link")
    ana.page.keyboard.type("g")
    site.book({"labels/late.csv": "transaction_id,is_fraud\nb1,true\n"})
    ana.waits_for("applied Judge 2 transactions as good")
    ana.press("Enter")
    assert "1 transaction already judged or charged back" in ana.sees()
    ana.open("/risk")
    assert "Large 3 1 2 0 33.33" in ana.sees("#signals")
    assert site.sql("select transaction_id from labels where decided_by = 'ana' order by 1") == [
        ("a1",),
        ("c1",),
    ]


def test_a_decision_is_written_only_with_the_effect_that_was_shown_and_its_failure_is_explained(
    site, url, browser
):
    cleo, late = (
        Person(browser, url, "cleo"),
        stories.PAYMENTS.splitlines()[0] + "\n{},7,EUR,2025-03-20,Shop,,,payment,\n",
    )
    cleo.open("/close")
    cleo.click("Close the month")
    site.book({"transactions/shop/late.csv": late.format("x")})
    cleo.confirm("month-end")
    assert "no longer what you were shown" in cleo.sees()
    assert "shop 5,027.00" in cleo.sees()
    site.land({"transactions/shop/later.csv": late.format("y")})
    cleo.click("Confirm")
    site.book()
    cleo.waits_for("not applied Close 2025-03")
    assert "5,034.00" in cleo.sees("#updates") or "5034.00" in cleo.sees("#updates")


def test_a_match_a_close_and_a_file_can_each_be_undone(site, url, browser):
    site.book({"bank/march.csv": stories.STATEMENT.replace("495", "500")})
    run(site, "close", "2025-03", "--reason", "month-end")
    site.book()
    cleo = Person(browser, url, "cleo")
    for path, button in (("/close", "Reopen"), ("/payouts", "Unmatch"), ("/files?name=bank", "Void")):
        cleo.open(path)
        cleo.click(button)
        cleo.confirm("a mistake")
        site.book()
        cleo.waits_for(f"applied {button}")
    assert site.sql("select action from decisions where applied order by position") == [
        ("close",),
        ("reopen",),
        ("unmatch",),
        ("void",),
    ]
    upload(cleo, "rates.csv", "x,y\n1,2\n", "Exchange rates")
    assert "This file would be refused" in cleo.sees()
    assert cleo.page.get_by_role("button", name="Confirm").count() == 0


def test_every_page_fits_a_phone_and_names_its_fields(site, url, browser):
    site.book(
        {
            "bank/march.csv": stories.STATEMENT,
            "fx/bad.csv": "x,y\n1,2\n",
            "lists/a.csv": "list,value\nblocked,d-9\n",
        }
    )
    paths = {
        "ana": [
            "/",
            "/cases",
            "/search?id=a1",
            "/customer?id=mallory",
            "/risk",
            "/lists/change",
            "/trace?id=e1",
        ],
        "cleo": ["/files", "/payouts", "/close", "/activity", "/quarantine"],
    }
    for name, own in paths.items():
        person = Person(browser, url, name, width=360)
        for path in own:
            person.open(path)
            assert person.page.evaluate(FAULTS) == [], path
    person.tick("e1")
    person.click("Fix")
    assert person.page.evaluate(FAULTS) == []
