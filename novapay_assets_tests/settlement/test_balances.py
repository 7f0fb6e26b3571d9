"""What a provider owes, also after decisions, and the check that compares it with the provider's figures."""

import shutil
from decimal import Decimal

import pytest

from novapay_assets.books.audit.reconciliation import Unreconciled
from novapay_assets_tests.commands import rows, run
from novapay_assets_tests.site import HEADER, Site, payment

LINES = "day(business_date), opening, payments, refunds, chargebacks, fees, other, payouts, closing"
BALANCES = f"select {LINES} from mart_balances where feed = 'paypal' order by 1"
PAYPAL = "Date,Time,TimeZone,Type,Status,Currency,Gross,Fee,Net,Transaction ID,Reference Txn ID,Balance"
# Each day's rows are newest first, as in some downloads. The account's opening balance is 500.
DAYS = {
    14: [("Payment Refund", -10, 0, "back", 587), ("Website Payment", 100, -3, "sale", 597)],
    15: [("Chargeback Fee", -16, 0, "cost", 481), ("Chargeback", -90, 0, "lost", 497)],
    16: [("General Withdrawal", -461, 0, "paid", 0), ("General Payment", -20, 0, "bought", 461)],
}
ACQUIRER = f"{HEADER},settled_amount,settled_currency,provider_fee\n{payment('converted', 100)},122,USD,2\n"


def report(*days):
    lines = (
        f"03/{day}/2025,10:00:00,UTC,{kind},Completed,EUR,{gross},{fee},{gross + fee},{id},"
        f"{'sale' if id in ('back', 'lost') else ''},{balance}"
        for day in days
        for kind, gross, fee, id, balance in DAYS[day]
    )
    return {f"transactions/paypal/{days[0]}-{days[-1]}.csv": "\n".join([PAYPAL, *lines, ""])}


def rate(per_eur):
    return {f"fx/{per_eur}.csv": f"currency,rate_date,per_eur\nUSD,2025-03-14,{per_eur}\n"}


@pytest.fixture(scope="module")
def with_a_gap(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("balances"))
    files = report(14) | report(16) | {"transactions/acquirer/a.csv": ACQUIRER} | rate(1.25)
    site.findings = site.book(files, checks=["reports_add_up"])
    site.publish()
    return site


@pytest.fixture
def site(with_a_gap, tmp_path):
    return Site(shutil.copytree(with_a_gap.path, tmp_path / "home"))


def check_reports(site, files=None):
    return site.book(files, checks=["reports_add_up"])["reports_add_up"]


def test_a_missing_report_fails_the_check_until_it_lands_and_later_balances_are_updated(with_a_gap, site):
    assert with_a_gap.findings["reports_add_up"].offenders == [
        "feed paypal, EUR, 2025-03-16: it states 0.00, and the books have 106.00: "
        "-106.00 is not accounted for since 2025-03-14"
    ]
    assert not check_reports(site).passed
    assert check_reports(site, report(14, 15, 16)).passed
    site.publish()
    expected = [
        (14, 500, 100, -10, 0, -3, 0, 0, 587),
        (15, 587, 0, 0, -90, -16, 0, 0, 481),
        (16, 481, 0, 0, 0, 0, -20, -461, 0),
    ]
    assert site.sql(BALANCES) == expected
    assert (site.sql(BALANCES, as_of=2), len(site.sql(BALANCES, as_of=1))) == (expected, 2)
    assert site.sql(
        "select distinct t.type from mart_transactions t join risk_scores using (record_id) order by 1"
    ) == [
        ("payment",),
        ("refund",),
    ]
    assert "refunds and disputes: 0.00 EUR before fees, and 3.00 EUR of fees" in run(site, "trace", "sale")


def test_after_a_gap_is_accepted_a_row_that_does_not_add_up_is_still_reported(site):
    run(site, "accept", "reports_add_up", "--reason", "that report is lost")
    assert check_reports(site).passed
    stripe = "balance_transaction_id,created,currency,gross,fee,net,reporting_category\n"
    found = check_reports(site, {"transactions/stripe/a.csv": stripe + "t,2025-03-14,eur,10,1,9.01,charge\n"})
    assert found.offenders == [
        "transactions/stripe/a.csv, line 2: its net differs from its gross less its fee by 0.01 EUR"
    ]


def test_decisions_move_fees_and_balances_to_the_cent(site):
    effects = "select sum(net_eur), sum(fee_eur), sum(fx_difference_eur), sum(balance_change) from silver"
    assert site.sql(f"{effects} where feed = 'acquirer'") == [(100, Decimal("1.60"), Decimal("-2.40"), 120)]
    site.book(rate(1.6))
    run(site, "restate", "--currency", "USD", "--reason", "corrected")
    run(site, "void", "sale", "--reason", "test traffic")
    site.book()
    site.publish()
    assert site.sql(f"{effects} where feed = 'acquirer'") == [(100, Decimal("1.25"), Decimal("-23.75"), 120)]
    assert site.sql(BALANCES)[0] == (14, 597, 0, -10, 0, 0, 0, 0, 587)
    assert [
        (row["cause"], row["net_eur"], row["fee_eur"]) for row in rows(site, "changes", "--since", 1)
    ] == [
        ("opening", "190.00", "4.60"),
        ("restatement", "0.00", "-0.35"),
        ("void", "-100.00", "-3.00"),
        ("closing", "90.00", "1.25"),
    ]
    fees = [(row["received_fees"], row["voided_fees"], row["booked_fees"]) for row in rows(site, "proof")]
    assert fees == [("3.0000", "3.0000", "0.0000"), ("2.0000", "0.0000", "2.0000")]


def test_a_cent_off_in_any_figure_of_an_entry_stops_the_books_and_fails_the_proof(site):
    figures = ("provider_fee", "settled_amount", "fee_eur", "fx_difference_eur", "balance_change")

    def add_a_cent(entries):
        return [row | {name: row[name] + Decimal("0.01")} for row, name in zip(entries, figures, strict=True)]

    site.damage("silver", add_a_cent)
    run(site, "proof", code=1)
    with pytest.raises(Unreconciled, match="5 records"):
        site.book()
