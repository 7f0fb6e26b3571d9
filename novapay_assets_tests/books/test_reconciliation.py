"""Reconciliation finds damage to the stored tables, and stops the marts until it is repaired."""

import shutil
from datetime import timedelta
from decimal import Decimal

import pytest

from novapay_assets.books.audit import reconciliation
from novapay_assets.books.audit.reconciliation import Unreconciled
from novapay_assets.books.quarantine import events as quarantine
from novapay_assets.errors import NovapayError
from novapay_assets_tests.books.silver_site import UP_TO_SILVER
from novapay_assets_tests.site import Site, payment, payments


@pytest.fixture(scope="module")
def undamaged(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("undamaged"))
    site.book({"transactions/a.csv": payments(payment("a"), payment("b"), payment("held", "-1"))})
    site.publish()
    shutil.rmtree(site.path / "landing")
    return site


@pytest.fixture
def site(undamaged, tmp_path):
    return Site(shutil.copytree(undamaged.path, tmp_path / "home"))


def first_with(**values):
    return lambda rows: [rows[0] | values, *rows[1:]]


@pytest.mark.parametrize(
    ("table", "change", "faults"),
    [
        pytest.param(
            "silver", lambda rows: [rows[0], rows[0]], ["booked twice", "in neither"], id="lost and doubled"
        ),
        pytest.param(
            "silver", first_with(amount=Decimal(11)), ["booked with another amount"], id="another amount"
        ),
        pytest.param("silver", first_with(net_eur=Decimal("10.01")), ["do not follow"], id="one cent"),
        pytest.param(
            "silver",
            lambda rows: [*rows, rows[0] | {"record_id": "forged", "position": None}],
            ["forged: not in bronze"],
            id="a row from nowhere",
        ),
        pytest.param("quarantine_events", lambda rows: [], ["in neither"], id="a held record lost"),
        pytest.param(
            "quarantine", lambda rows: [], ["differs from its events"], id="the stored quarantine emptied"
        ),
        pytest.param(
            "bronze", lambda rows: rows[1:], ["not in bronze", "bronze has 2"], id="a bronze row lost"
        ),
    ],
)
def test_damage_is_reported(site, table, change, faults):
    site.damage(table, change)
    with pytest.raises(Unreconciled) as failure:
        site.book()
    for fault in faults:
        assert any(fault in example for example in failure.value.faults.examples)


def test_the_marts_are_not_updated_until_the_damage_is_repaired(site):
    site.book({"transactions/b.csv": payments(payment("c"))})
    kept = []
    site.damage("silver", lambda rows: kept.extend(rows) or [*rows[1:], rows[1]])
    for attempt in (site.publish, site.book, site.publish):
        with pytest.raises(NovapayError):
            attempt()
    assert site.sql("select transactions from mart_daily_totals") == [(2,)]

    site.damage("silver", lambda rows: kept)
    assert site.book(checks=["reconciliation"])["reconciliation"].passed
    site.publish()
    assert site.sql("select transactions from mart_daily_totals") == [(3,)]


def test_a_batch_that_loses_a_row_is_not_committed(site, monkeypatch):
    events_for = quarantine.events_for
    monkeypatch.setattr(quarantine, "events_for", lambda *args: events_for(*args).limit(0))
    with pytest.raises(Unreconciled):
        site.book({"transactions/b.csv": payments(payment("lost", "-5"))})
    assert site.publish() == 1


def test_the_daily_audit_finds_damage_that_the_delta_log_does_not_show(site, monkeypatch):
    monkeypatch.setattr("novapay_assets.lake.store.Lake.written_by_others", lambda *_: False)
    site.damage("silver", lambda rows: rows[1:])
    site.book()
    monkeypatch.setattr(reconciliation, "AUDIT_EVERY", timedelta(0))
    with pytest.raises(Unreconciled):
        site.book()


def test_the_daily_audit_pauses_for_a_new_file_and_still_covers_every_part(site, monkeypatch):
    monkeypatch.setattr("novapay_assets.lake.store.Lake.written_by_others", lambda *_: False)
    for name in "cd":
        site.book({f"transactions/{name}.csv": payments(payment(name))}, assets=UP_TO_SILVER)
    site.damage("silver", lambda rows: [row for row in rows if row["transaction_id"] != "c"])
    monkeypatch.setattr(reconciliation, "_PART_RECORDS", 1)
    monkeypatch.setattr(reconciliation, "AUDIT_EVERY", timedelta(0))
    monkeypatch.setattr("novapay_assets.books.checks.reconciliation.waiting_files", lambda *_: ["a.csv"])
    site.book(assets=UP_TO_SILVER)
    with pytest.raises(Unreconciled, match="1 records"):
        site.book({"transactions/e.csv": payments(payment("e"))}, assets=UP_TO_SILVER)
