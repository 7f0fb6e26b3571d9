"""The report, as a browser shows it to a controller, a fraud analyst and an operator."""

import pytest

from novapay_assets.errors import UsageError
from novapay_assets_tests.browser import browsing
from novapay_assets_tests.commands import rows, run
from novapay_assets_tests.site import payment, payments

HOSTILE = "<img src=x onerror=alert(1)>"
FLAGS = """
signals.flagged = { when = "merchant <> 'Shop'", points = 40 }
signals.casino = { when = "merchant = 'Casino'", points = 30 }
"""
REPORT = """transaction_id,type,amount,currency,transaction_date,merchant_name,provider_fee
early,payment,30,EUR,2025-02-27,Shop,
a,payment,1000,EUR,2025-03-03,Shop,20
b,refund,100,EUR,2025-03-04,Shop,
c,chargeback,50,EUR,2025-03-05,Shop,15
P1,payout,600,EUR,2025-03-10,,
P2,payout,200,EUR,2025-03-31,,
held,payment,-70,EUR,2025-03-06,Shop,
april,payment,9,EUR,2025-04-02,Shop,
"""
BANK = "account,booking_date,amount,currency,text\nFR,2025-03-11,600,EUR,ACME\nFR,2025-04-01,200,EUR,ACME\n"
# This script returns the page's width, the elements that overflow the screen, and the smallest font size.
MEASURE = """() => {
    document.querySelectorAll("details").forEach(each => each.open = true);
    const all = [...document.querySelectorAll("body *")];
    return [
        document.documentElement.scrollWidth,
        all.filter(each => each.getBoundingClientRect().right > innerWidth).map(each => each.outerHTML),
        Math.min(...all.map(each => parseFloat(getComputedStyle(each).fontSize))),
    ];
}"""


@pytest.fixture(scope="module")
def page():
    with browsing() as page:
        yield page


def show(page, site, *options):
    """Opens the report and returns each section's text.

    It also checks that the page fits a phone, a tablet and a laptop, and that it runs and loads nothing.
    """
    file = site.path / "report.html"
    run(site, "report", "--out", file, *options)
    page.goto(file.as_uri())
    for width in (390, 800, 1280):
        page.set_viewport_size({"width": width, "height": 900})
        page_width, outside, smallest = page.evaluate(MEASURE)
        assert (page_width, outside[:1]) == (width, [])
        assert smallest >= 11
    page.reload()
    assert not page.strayed
    assert page.locator("img, script").count() == 0
    return {
        name: " ".join(page.inner_text(name).split()) for name in ("header", "#wrong", "#money", "#cases")
    }


def bridge(page):
    return dict(row.strip().split("\t") for row in page.locator(".bridge tr").all_inner_texts())


def test_an_empty_home_reports_its_waiting_and_refused_files(page, site):
    assert "No transactions yet" in show(page, site)["#wrong"]

    site.land({"transactions/a.csv": "no,such\nfields,here\n"})
    waiting = show(page, site)["#wrong"]
    assert "1 file waiting in landing" in waiting
    assert "transactions/a.csv, since" in waiting

    site.run()
    refused = show(page, site)["#wrong"]
    assert refused.startswith("Is anything wrong? Yes: 1 thing to look at")
    assert "Failed: 1 refused file" in refused
    assert "No transactions yet" not in waiting + refused


def test_the_proof_says_that_it_holds_and_shows_when_it_does_not(page, site):
    site.run({"transactions/a.csv": payments(payment("a"), payment("b"))})
    assert show(page, site)["#wrong"].startswith("Is anything wrong? No.")
    assert page.locator("nav .good").count() == 1

    site.run({"transactions/b.csv": payments(payment("held", "90000", merchant=""))})
    with_held = show(page, site)
    held = "1 record held in quarantine, worth about €90,000.00."
    assert with_held["#wrong"].startswith(f"Is anything wrong? Yes: 1 thing to look at. {held}")
    assert held in page.inner_text("nav .warn")
    assert f"These figures leave out {held}" in with_held["#money"]
    assert "The proof holds 3 received = 2 booked + 1 held." in with_held["#wrong"]
    assert "Not in the books: 1 held record, worth about 90,000.00 EUR." in run(site, "status")

    site.configure("[quarantine]\nwarn_after_hours = 0.00001\nfail_after_hours = 0.0001")
    assert "Failed: 1 record held, the oldest for" in show(page, site)["#wrong"]

    site.damage("silver", lambda rows: rows[1:])
    damaged = show(page, site)
    assert "The proof does not hold 3 received ≠ 1 booked + 1 held." in damaged["#wrong"]
    assert "Do not rely on these figures" in damaged["#money"]


def test_a_month_follows_its_money_to_the_bank_and_stays_as_it_was_closed(page, site):
    site.run({"transactions/acme/a.csv": REPORT, "bank/a.csv": BANK})
    march = {
        "Sales": "€1,000.00",
        "Refunds": "−€100.00",
        "Chargebacks": "−€50.00",
        "Net sales": "€850.00",
        "Fees": "−€35.00",
        "Still on its way from earlier months": "€30.00",
        "To account for": "€845.00",
        "Owed by providers": "€45.00",
        "In transit to the bank": "€200.00",
        "Reached the bank": "€600.00",
    }
    assert "All dates, from 2025-02-27 to 2025-04-02" in show(page, site)["header"]
    assert (bridge(page)["Owed by providers"], bridge(page)["Reached the bank"]) == ("€54.00", "€800.00")
    assert "not closed" in show(page, site, "--period", "2025-03")["header"]
    assert bridge(page) == march

    run(site, "close", "2025-03", "--with-earlier", "--reason", "month-end", "--by", "ana")
    site.book()
    at_close = show(page, site, "--period", "2025-03")
    assert "by ana: month-end" in at_close["header"]
    assert "closed at 850.00 EUR before fees" in at_close["header"]
    assert (
        "1 problem was open at the close. 1 record held in quarantine, worth about €70.00"
        in at_close["#wrong"]
    )
    assert "arrived on 2025-04-01 200.00 EUR" in at_close["#money"]
    assert page.pdf().startswith(b"%PDF")

    run(site, "quarantine", "fix", "held", "--set", "amount=70", "--reason", "a typing error")
    late_fee = REPORT.splitlines()[0] + "\nlate,fee,5,EUR,2025-03-09,,\n"
    site.book({"transactions/refused.csv": "no,such\nfields,here\n", "transactions/acme/b.csv": late_fee})
    later = show(page, site, "--period", "2025-03")
    assert "posted in a later one: 2 entries, for €70.00 before fees, and €5.00 of fees" in later["header"]
    assert [later[name] for name in ("#wrong", "#cases")] == [at_close[name] for name in ("#wrong", "#cases")]
    assert (later["#money"], bridge(page)) == (at_close["#money"], march)

    show(page, site, "--period", "2025-04")
    assert bridge(page)["Sales"] == "€79.00"
    assert "Nothing is booked in this month" in show(page, site, "--period", "2024-01")["#money"]
    with pytest.raises(UsageError, match="not a period"):
        run(site, "report", "--period", "March")


def test_what_a_provider_owes_includes_its_opening_balance_and_is_not_netted(page, site):
    # PayPal's opening balances are 5,000 EUR and 1,000 USD. Acme paid a refund, and returned a payout that
    # was sent before its first file.
    paypal = """Date,Time,TimeZone,Type,Status,Currency,Gross,Fee,Net,Transaction ID,Reference Txn ID,Balance
03/14/2025,10:00:00,UTC,Website Payment,Completed,EUR,100,-3,97,sale,,5097
03/14/2025,11:00:00,UTC,General Withdrawal,Completed,EUR,-4000,0,-4000,euros,,1097
03/14/2025,12:00:00,UTC,General Withdrawal,Completed,USD,-750,0,-750,dollars,,250
"""
    acme = """transaction_id,type,direction,amount,currency,transaction_date,merchant_name
r,refund,out,230,EUR,2025-03-14,Shop
back,payout,in,30,EUR,2025-03-14,
"""
    rates = "currency,rate_date,per_eur\nUSD,2025-03-14,1.25\n"
    site.book({"transactions/paypal/a.csv": paypal, "transactions/acme/a.csv": acme, "fx/a.csv": rates})
    money = show(page, site)["#money"]
    assert "Providers owe €1,297.00, €4,600.00 is in transit" in money
    assert "You owe €200.00 to acme." in money
    assert "acme EUR −200.00 −200.00 paypal EUR 1,097.00 1,097.00 paypal USD 250.00 200.00" in money
    locations = {
        "To account for": "€5,667.00",
        "Owed by providers": "€1,297.00",
        "Owed to providers": "−€200.00",
        "In transit to the bank": "€4,600.00",
        "Due to providers from the bank, beyond their open payouts": "−€30.00",
    }
    assert (
        bridge(page).items()
        >= (locations | {"Providers' balances before their first file": "€5,800.00"}).items()
    )
    show(page, site, "--period", "2025-04")
    assert bridge(page).items() >= (locations | {"Still on its way from earlier months": "€5,667.00"}).items()


def test_a_timeline_keeps_the_frauds_behind_an_alert_and_counts_what_it_leaves_out(page, site):
    def paid(id, at):
        return payment(id, at=f"2025-{at}:00:00Z", customer="vera")

    site.configure(policy='signals.known_fraud = { when = "customer_frauds_30d >= 1", points = 80 }')
    january = [paid("first", "01-02T10"), paid("second", "01-03T10"), paid("old-fraud", "01-05T10")]
    usual = [paid(f"usual-{n}", f"03-{2 + n // 3:02}T1{n % 3}") for n in range(30)]
    march = [paid("new-fraud", "03-01T10"), *usual, paid("alert", "03-14T10")]
    labels = "transaction_id,is_fraud,labelled_at\nold-fraud,true,2025-03-13\nnew-fraud,true,2025-03-13\n"
    site.book({"transactions/a.csv": payments(*january, *march), "labels/a.csv": labels})

    def expected(shown):
        last = [f"usual-{n}" for n in range(30 - shown, 30)]
        first = ["2 rows not shown", "old-fraud", "new-fraud", f"{30 - shown} rows not shown"]
        return [*first, *last, "2 transactions judged fraud", "alert"]

    show(page, site)
    assert page.locator(".case td:nth-child(2)").all_inner_texts() == expected(5)
    (case,) = rows(site, "case", "vera")
    assert [each.get("transaction_id", each["event"]) for each in case["timeline"]] == expected(20)
    assert "(10 rows not shown)" in run(site, "case", "vera")


def test_open_cases_are_sorted_by_money_at_stake_and_expand_to_their_timelines(page, site):
    def paid(id, amount, at, merchant, customer):
        return payment(id, amount, at=f"2025-03-{at}Z", merchant=merchant, customer=customer)

    site.configure(policy=FLAGS)
    large = [
        paid("usual", 12, "13T09:00", "Shop", "vera"),
        paid("large-1", 50_000, "14T10:00", "Casino", "vera"),
        paid("large-2", 20_000, "14T10:30", "Jeweller", "vera"),
        paid("judged", 90_000, "14T10:00", "Casino", "jo"),
        paid("voided", 80_000, "14T10:00", "Casino", "val"),
    ]
    small = [paid(f"small-{n}", 1, "15T10:00", "Kiosk", f"c{n}") for n in range(22)]
    site.book({"transactions/a.csv": payments(*large, *small)})
    run(site, "verdict", "judged", "good")
    run(site, "void", "voided", "--reason", "test traffic")
    site.book({"transactions/b.csv": payments(paid("large-2", 25_000, "14T10:30", "Jeweller", "vera"))})

    cases = show(page, site)["#cases"]
    assert "First vera, with €75,000.00 at stake. In all, 23 open cases, with €75,022.00" in cases
    assert "1 at the alert level, and 22 to review" in cases
    assert "The other 3 cases, with €3.00" in cases
    first, second = page.locator(".case").all()[:2]
    assert "2 transactions at Casino, Jeweller" in first.inner_text()
    assert first.locator("td[data-name=amount]").all_inner_texts() == [
        "12.00 EUR",
        "50,000.00 EUR",
        "20,000.00 EUR",
        "25,000.00 EUR",
    ]
    assert "resent with other values" in first.locator("tr").last.inner_text()
    assert "small-0" not in second.inner_text()
    second.locator("summary").click()
    assert "small-0" in second.inner_text()


def test_a_long_case_shows_its_largest_payment_and_names_a_refund(page, site):
    site.configure(policy=FLAGS)
    head = "transaction_id,type,amount,currency,transaction_date,merchant_name,customer_id\n"
    probes = "".join(f"p{n},payment,1,EUR,2025-03-14T10:{n:02}:00Z,Kiosk,c\n" for n in range(60))
    after = (
        "big,payment,75000,EUR,2025-03-14T11:00:00Z,Kiosk,c\nr,refund,9,EUR,2025-03-14T11:01:00Z,Kiosk,c\n"
    )
    site.book({"transactions/a.csv": head + probes + after})
    cases = show(page, site)["#cases"]
    assert "36 rows not shown 2025-03-14 12:00 big Kiosk flagged 75,000.00 EUR" in cases
    assert "r Kiosk refund, flagged 9.00 EUR" in cases


def test_a_closed_month_shows_failed_and_unrecorded_checks_as_such(page, site):
    site.configure(policy=FLAGS)
    lines = [
        payment("a"),
        payment("odd", 50_000, "EURO", merchant="Casino"),
        payment("february", 5, "EURO", at="2025-02-14"),
        payment("moved", 5, "EURO"),
    ]
    site.book({"transactions/a.csv": payments(*lines), "transactions/refused.csv": "no,such\nfields,here\n"})
    run(site, "quarantine", "fix", "moved", "--set", "transaction_date=2025-04-01", "--reason", "misdated")
    site.book({"decisions/own.csv": "action,period,decided_by,reason\nclose,2025-01,ana,by hand\n"})
    run(site, "close", "2025-03", "--reason", "month-end")
    site.book()

    show(page, site, "--period", "2025-01")
    assert "Not recorded" in page.inner_text("nav")
    march = show(page, site, "--period", "2025-03")
    assert "Failed: 1 refused file" in march["#wrong"]
    assert "2 records held in quarantine, of unknown worth." in march["#wrong"]
    assert "3 received − 1 moved by fixes = 1 booked + 1 held" in march["#wrong"]
    assert "€0.00 at stake, and 1 amount with no rate" in page.inner_text("nav")

    site.damage("silver", lambda rows: rows[1:])
    damaged = show(page, site, "--period", "2025-03")
    assert "closed at 10.00 EUR before fees" in damaged["header"]
    assert "may differ from what was signed" in damaged["header"]
    assert "open at the close" not in damaged["#wrong"]


def test_extreme_amounts_dates_and_texts_stay_on_the_page_as_text(page, site):
    site.configure(policy=FLAGS)
    largest, long = "99999999999999.99", "W" * 300
    lines = [
        payment(HOSTILE, largest, merchant=HOSTILE, customer=long),
        payment(long, largest, merchant=long),
        payment("odd", f"-{largest}", currency="</table>", merchant="Casino"),
        payment("ahead", at="2062-03-14"),
    ]
    site.book(
        {f"transactions/{'f' * 80}/a.csv": payments(*lines), f"transactions/{HOSTILE}.csv": "a,b\n1,2\n"}
    )
    run(site, "quarantine", "accept", "ahead", "--reason", "it is right")
    site.run()
    text = show(page, site)
    assert HOSTILE in text["#wrong"]
    assert HOSTILE in text["#cases"]
    assert "2025-03-14 2 199,999,999,999,999.98 2062-03-14 1 10.00" in text["#money"]
    assert "1 at the alert level" not in text["#cases"]
