"""One pass runs while the host's clock is a year off. Nothing after it may suffer."""

import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from novapay_assets.books.audit import reconciliation
from novapay_assets.defs.graph import plan
from novapay_assets.lake import clock
from novapay_assets.lake.store import Lake
from novapay_assets.pipeline.verifying import verify
from novapay_assets_tests.commands import rows
from novapay_assets_tests.site import payment, payments

YEAR = timedelta(365)


@contextmanager
def clock_moved(by):
    class Moved(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + by

    seconds = time.time
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clock, "datetime", Moved)
        patch.setattr(time, "time", lambda: seconds() + by.total_seconds())
        yield


def held(name):
    return {f"transactions/{name}.csv": payments(payment(name, "-1", at="2020-03-13"))}


@pytest.mark.parametrize("wrong", [0, 1], ids=["the first pass", "a later pass"])
def test_after_a_pass_a_year_ahead(site, wrong):
    site.configure("[feeds.default]\nexpected_every_hours = 24")
    started = clock.now()
    for number in range(3):
        with clock_moved(YEAR if number == wrong else timedelta(0)):
            findings = site.run(held(f"t{number}"))

    (last_start,) = site.sql("select started_at from batches where batch = 3")[0]
    assert started < last_start < clock.now()
    assert 0 <= findings["quarantine_age"].figures["oldest_hours"] < 1
    assert 0 <= rows(site, "quarantine", "list")[0]["oldest_hours"] < 1
    audited_at = datetime.fromisoformat(Lake.of(site.home).cached_state("audit")["at"])
    assert started < audited_at < clock.now()

    today = clock.now().astimezone(ZoneInfo("Europe/Paris")).date()
    assert site.sql("select business_date, closing_records from mart_quarantine order by 1 desc")[0] == (
        today,
        3,
    )
    assert [each.table for each in verify(site.home, plan())[1] if each.differing] == []

    with clock_moved(timedelta(days=4)):
        assert reconciliation.audit_is_due(Lake.of(site.home))
        later = site.run()
    assert later["quarantine_age"].severity == "error"
    assert not later["feed_silence"].passed
    assert Lake.of(site.home).cached_state("upkeep")["swept_at"] < time.time() + 5 * 86_400


def test_a_pass_a_year_behind_makes_nothing_look_old(site):
    site.run(held("a"))
    site.run(held("b"))
    with clock_moved(-YEAR):
        site.run(held("c"))
    assert site.run()["quarantine_age"].passed
    (days_spanned,) = site.sql("select datediff(max(business_date), min(business_date)) from mart_quarantine")
    assert days_spanned < (2,)


def days(*numbers):
    return [datetime(2026, 1, 1, tzinfo=UTC) + timedelta(number) for number in numbers]


@pytest.mark.parametrize(
    ("stamped", "mended"),
    [
        ((1, 2, 2, 3), (1, 2, 2, 3)),
        ((1, 366, 3), (1, 3, 3)),
        ((366, 2), (2, 2)),
        ((1, 2, -365), (1, 2, 2)),
        ((1, -365, 3), (1, 3, 3)),
        ((1, 2, -365, 4), (1, 2, 4, 4)),
        ((1, 366, 3, 4, 400), (1, 3, 3, 4, 400)),
    ],
)
def test_a_stamp_that_the_others_contradict_takes_its_neighbours(stamped, mended):
    assert clock.in_order(days(*stamped)) == days(*mended)


@given(st.lists(st.integers(0, 20)), st.integers(0, 20))
def test_mended_times_never_go_back_nor_pass_the_present(stamped, present):
    (until,) = days(present)
    mended = clock.in_order(days(*stamped), until)
    assert len(mended) == len(stamped)
    assert [*mended, until] == sorted([*mended, until])
