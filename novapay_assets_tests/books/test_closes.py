"""A close applies only at the total that was signed, and whatever lands after it is late."""

import os
import shutil
import time

import pytest

from novapay_assets.defs.graph import plan
from novapay_assets.ingestion.landing import batching
from novapay_assets.pipeline.verifying import verify
from novapay_assets_tests.books.silver_site import SilverSite
from novapay_assets_tests.commands import run
from novapay_assets_tests.site import payment, payments
from novapay_assets_tests.steps import ASSETS

MARCH = "select sum(net_eur) from silver where month(business_date) = 3"
OUTCOMES = "select applied, outcome from decisions where action = 'close' order by position"


def sale(id, amount, day="2025-03-15", currency="EUR"):
    return {f"transactions/{id}.csv": payments(payment(id, amount, currency, day))}


def land_in_order(site, *deliveries):
    for files in deliveries:
        # A file system's clock moves in steps of some milliseconds.
        time.sleep(0.02)
        site.land(files)
    time.sleep(0.02)


def close(site):
    time.sleep(0.02)
    return run(site, "close", "2025-03", "--reason", "signed")


@pytest.fixture(scope="module")
def booked(tmp_path_factory):
    """A home with one sale of 100 euros in March, and one of 900 dollars that is waiting for a rate."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("novapay_assets.ingestion.bronze.STILL_SECONDS", 0)
        site = SilverSite(tmp_path_factory.mktemp("booked"))
        site.book(sale("a", "100") | sale("held", "900", "2025-03-14", "USD"), assets=ASSETS)
    return site


@pytest.fixture(scope="module")
def signed(booked, tmp_path_factory):
    """The same home after `novapay close`, but before the next pass. Also returns the command's output."""
    site = SilverSite(shutil.copytree(booked.path, tmp_path_factory.mktemp("signed") / "home"))
    return site, close(site)


@pytest.fixture
def site(booked, tmp_path):
    return SilverSite(shutil.copytree(booked.path, tmp_path / "home"))


@pytest.mark.parametrize(
    "late",
    [
        pytest.param(sale("0", "900"), id="a file"),
        pytest.param({"fx/a.csv": "currency,rate_date,rate\nUSD,2025-03-14,1\n"}, id="a rate"),
        pytest.param(
            {"decisions/0.csv": "action,transaction_id,currency,decided_by,reason\nfix,held,EUR,ana,why\n"},
            id="a decision",
        ),
    ],
)
def test_what_lands_after_the_close_and_before_the_next_pass_is_late(signed, tmp_path, late):
    original, output = signed
    assert "closed at 100.00 EUR before fees" in output
    site = SilverSite(shutil.copytree(original.path, tmp_path / "home"))
    land_in_order(site, late)
    findings = site.book(checks=["closed_periods"])
    assert (site.sql(MARCH, "2025-03"), site.sql(MARCH)) == ([(100,)], [(1000,)])
    assert findings["closed_periods"].offenders == [
        "2025-03: 1 in batch 3, for 900.00 EUR before fees, and 0.00 of fees"
    ]


def test_a_file_that_was_waiting_and_changes_the_total_stops_the_close(site):
    land_in_order(site, sale("waiting", "900"))
    close(site)
    findings = site.book(assets=ASSETS, checks=["decisions_applied"])
    assert (
        "its total is 1,000.00 EUR before fees, not the 100.00 that was signed"
        in findings["decisions_applied"].offenders[0]
    )
    assert "closed at 1,000.00 EUR" in close(site)
    site.book(assets=ASSETS)
    assert site.sql(MARCH, "2025-03") == [(1000,)]
    assert [each.table for each in verify(site.home, plan())[1] if each.differing] == []


def test_a_waiting_file_of_another_month_does_not_stop_the_close(site):
    land_in_order(site, sale("april", "900", "2025-04-01"))
    close(site)
    site.book()
    assert site.sql(OUTCOMES) == [(True, "closed at 100.00 EUR before fees")]


def test_in_a_backlog_a_close_follows_all_that_arrived_before_it(silver_site, monkeypatch):
    monkeypatch.setattr(batching, "MAX_BATCH_RECORDS", 1)
    decision = {
        "decisions/a.csv": "Action;Period;Total;Decided by;Reason\nclose;2025-03;1.100,50;ana;signed\n"
    }
    land_in_order(silver_site, sale("x", "100.50") | sale("y", "1000"), decision, sale("late", "7"))
    silver_site.book()
    assert silver_site.sql(OUTCOMES) == [(True, "closed at 1,100.50 EUR before fees")]
    assert silver_site.sql("select transaction_id from silver order by 1", "2025-03") == [("x",), ("y",)]


def test_a_close_from_a_sender_whose_clock_is_fast_still_precedes_a_later_file(silver_site):
    silver_site.land(
        sale("a", "100") | {"decisions/a.csv": "action,period,decided_by,reason\nclose,2025-03,ana,why\n"}
    )
    os.utime(silver_site.path / "landing/decisions/a.csv", (time.time() + 3600,) * 2)
    land_in_order(silver_site, sale("late", "900"))
    silver_site.book()
    assert silver_site.sql(MARCH, "2025-03") == [(100,)]


def test_a_close_with_no_total_applies_and_one_with_an_unreadable_total_does_not(silver_site):
    lines = "action,period,total,decided_by,reason\nclose,2025-03,a lot,ana,why\nclose,2025-03,,ana,why\n"
    land_in_order(silver_site, sale("a", "100"), {"decisions/a.csv": lines})
    silver_site.book()
    assert silver_site.sql(OUTCOMES) == [(False, "total is not a number of euros"), (True, "closed")]
