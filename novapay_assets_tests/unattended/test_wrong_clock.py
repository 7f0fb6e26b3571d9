"""A pass that runs while the host's clock is off by a year must not affect any later result."""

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
    """Returns a file whose only record will be held, because its amount is negative."""
    return {f"transactions/{name}.csv": payments(payment(name, "-1", at="2020-03-13"))}


def run_with_age_checks(site, files=None):
    """Runs a pass with only the checks that measure how long ago a batch started."""
    findings = site.book(files, checks=["quarantine_age", "feed_silence"])
    site.publish()
    return findings


@pytest.mark.parametrize("wrong", [0, 1], ids=["the first pass", "a later pass"])
def test_a_pass_a_year_ahead_affects_no_later_age_date_or_schedule(site, wrong):
    site.configure("[feeds.default]\nexpected_every_hours = 24")
    started = clock.now()
    for number in range(3):
        if number == wrong:
            with clock_moved(YEAR):
                site.run(held(f"t{number}"))
        else:
            findings = run_with_age_checks(site, held(f"t{number}"))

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
        later = run_with_age_checks(site)
    assert later["quarantine_age"].severity == "error"
    assert not later["feed_silence"].passed
    assert Lake.of(site.home).cached_state("upkeep")["swept_at"] < time.time() + 5 * 86_400


def test_a_pass_a_year_behind_makes_nothing_look_old(site):
    site.book(held("a"), assets=["bronze"])
    site.book(held("b"))
    site.publish()
    with clock_moved(-YEAR):
        site.run(held("c"))
    assert run_with_age_checks(site)["quarantine_age"].passed
    (days_spanned,) = site.sql("select datediff(max(business_date), min(business_date)) from mart_quarantine")
    assert days_spanned < (2,)


def days(*numbers):
    return [datetime(2026, 1, 1, tzinfo=UTC) + timedelta(number) for number in numbers]


@pytest.mark.parametrize(
    ("stored", "corrected"),
    [
        pytest.param((1, 2, 2, 3), (1, 2, 2, 3), id="times in order are kept"),
        pytest.param((1, 366, 3), (1, 3, 3), id="a middle pass is ahead"),
        pytest.param((366, 2), (2, 2), id="the first pass is ahead"),
        pytest.param((1, 2, -365), (1, 2, 2), id="the last pass is behind"),
        pytest.param((1, -365, 3), (1, 3, 3), id="the second pass is behind"),
        pytest.param((1, 2, -365, 4), (1, 2, 4, 4), id="the third pass is behind"),
        pytest.param((1, 366, 3, 4, 400), (1, 3, 3, 4, 400), id="a long gap that nothing contradicts"),
        pytest.param((1, 366, 367, 4, 5, 6), (1, 4, 4, 4, 5, 6), id="two passes in a row are ahead"),
        pytest.param((1, 2, 3, -362, -361, 6), (1, 2, 3, 6, 6, 6), id="two passes in a row are behind"),
    ],
)
def test_a_time_that_the_others_contradict_is_replaced_by_a_neighbouring_one(stored, corrected):
    assert clock.corrected_times(days(*stored)) == days(*corrected)


@given(st.lists(st.integers(0, 20)), st.integers(0, 20))
def test_corrected_times_never_decrease_or_exceed_the_present(stored, present):
    (until,) = days(present)
    corrected = clock.corrected_times(days(*stored), until)
    assert len(corrected) == len(stored)
    assert [*corrected, until] == sorted([*corrected, until])
