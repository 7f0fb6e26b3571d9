import pytest

from novapay_assets.books.moments import snapshot_at
from novapay_assets.report.page import render
from novapay_assets_tests.browser import browsing
from novapay_assets_tests.site import payment, payments

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def page():
    with browsing() as page:
        yield page


def show(page, site):
    file = site.path / "report.html"
    file.write_text(render(site.home, snapshot_at(site.home)), "utf-8")
    page.goto(file.as_uri())
    assert not page.strayed
    return page.inner_text("body")


def test_an_empty_lake_says_what_to_do(page, site):
    assert "No transactions yet" in show(page, site)


def test_the_page_has_the_books_the_backlog_the_alerts_and_the_latency(page, site):
    site.configure(policy="[signals.large]\nwhen = 'amount_eur > 1000'\npoints = 70")
    lines = [
        payment("a", "12.50"),
        payment(HOSTILE, "2000"),
        payment("held", "-1"),
        payment("odd", currency="</svg>"),
    ]
    site.run({"transactions/a.csv": payments(*lines)})
    text = show(page, site)
    for expected in (
        "€2,012.50",
        "2 booked",
        "2 open",
        "R03_AMOUNT_NEGATIVE",
        "large",
        "arrival to score",
        HOSTILE,
    ):
        assert expected in text
    assert page.locator("figure > svg").count() == 7
    assert page.locator("img, script").count() == 0
    assert page.pdf().startswith(b"%PDF")

    site.damage("silver", lambda rows: rows[1:])
    assert "The proof does not hold" in show(page, site)
