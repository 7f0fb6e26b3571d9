"""Upgrades a home whose settings follow the first release's manual for three payment providers.

`write_format_1_providers.sh` made the archive. Each feed has a sale of 49.90, a refund of 15.00, and a payout
of what is left after the fee.
"""

from decimal import Decimal

import pytest

from novapay_assets_tests.commands import run
from novapay_assets_tests.released.edited import released_home

REPORTS = ("adyen/a.csv", "paypal/a.csv", "stripe/a.json")
TOTALS = "select sum(net_eur), sum(fee_eur) from mart_daily_totals"
OWED = "select feed, max_by(closing, business_date) from mart_balances group by 1 order by 1"
NET = Decimal("104.70")


@pytest.fixture
def site(tmp_path):
    return released_home(tmp_path / "home", "format-1-providers")


def sent_again(site, above="\n"):
    folder = site.path / "landing/transactions"
    return {f"transactions/{name}.again": above + (folder / name).read_text() for name in REPORTS}


def test_the_old_settings_still_read_the_reports(site):
    site.run(sent_again(site))
    assert site.sql(TOTALS) == [(NET, 0)]
    resent = "select status, count(*) from quarantine where entered_batch > 1 and problem is null group by 1"
    assert site.sql(resent) == [("duplicate", 7)]


def test_the_changelogs_steps_book_the_held_payouts_and_then_the_fees(site):
    site.configure("")
    site.run()
    assert site.sql("select feed, amount from silver where type = 'payout' order by 1") == [
        ("adyen", Decimal("34.52")),
        ("paypal", Decimal("33.10")),
        ("stripe", Decimal("33.90")),
    ]
    assert site.sql(TOTALS) == [(NET, 0)]

    for name in REPORTS:
        run(site, "void", "--file", name, "--reason", "to book its fees")
    findings = site.run(sent_again(site, ""))
    assert site.sql(TOTALS) == [(NET, Decimal("3.18"))]
    assert site.sql(OWED) == [("adyen", 0), ("paypal", 0), ("stripe", 0)]
    assert findings["refunds_match"].passed
    assert site.sql(TOTALS, as_of=1) == [(NET, 0)]
    for command in ("proof", "verify", "replay"):
        run(site, command)
