"""Damages a lake, and checks that the proof and `verify` find the damage and that `rebuild` repairs it."""

import shutil
from decimal import Decimal

import pytest
from deltalake import DeltaTable
from pyspark.sql import functions as F

from novapay_assets.books import rules
from novapay_assets.books.periods.as_of import snapshot_at
from novapay_assets.defs.graph import plan
from novapay_assets.errors import NovapayError
from novapay_assets.lake.scratch_lake import ScratchLake
from novapay_assets.lake.store import Lake
from novapay_assets.marts.proof import prove
from novapay_assets.pipeline.rebuilding import rebuild
from novapay_assets.pipeline.verifying import verify
from novapay_assets_tests.commands import run
from novapay_assets_tests.site import Site, payment, payments

STAMPS = (
    "select step, batch, finished_at from commits union all select 'score', batch, scored_at from risk_scores"
)


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("intact"))
    site.book(
        {"transactions/a.csv": payments(payment("a"), payment("b"), payment("c"), payment("held", "-1"))}
    )
    site.publish()
    shutil.rmtree(site.path / "landing")
    return site


@pytest.fixture
def site(intact, tmp_path):
    return Site(shutil.copytree(intact.path, tmp_path / "home"))


def by_id(change):
    """Adapts `change`, which takes one argument for each row in order of id, for `Site.damage`."""
    return lambda rows: change(*sorted(rows, key=lambda row: row["transaction_id"]))


def modification_times(site):
    return {path: path.stat().st_mtime_ns for path in site.path.rglob("*")}


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        pytest.param(
            "silver", by_id(lambda a, b, c: [a, a, c]), "not record by record", id="lost and doubled"
        ),
        pytest.param(
            "silver",
            by_id(lambda a, b, c: [a | {"net_eur": Decimal("10.01")}, b, c]),
            "do not follow from its amounts",
            id="one cent",
        ),
        pytest.param(
            "quarantine_events", lambda rows: [], "off by 1 in records, -1.0000", id="a held record lost"
        ),
    ],
)
def test_the_proof_fails_on_damage(site, table, change, message):
    site.damage(table, change)
    assert message in " ".join(prove(site.home, snapshot_at(site.home)).faults)


def test_verify_names_the_damage_and_a_rebuild_repairs_it_even_after_a_kill(site, monkeypatch):
    stamps = sorted(site.sql(STAMPS))
    forged = {"record_id": "forged", "position": None}
    site.damage("silver", by_id(lambda a, b, c: [a, a, c | {"amount": Decimal(11)}, a | forged]))
    site.damage("quarantine_events", lambda rows: [])
    shutil.rmtree(site.path / "lake/quarantine")
    DeltaTable(site.path / "warehouse/mart_daily_totals").delete()

    before = modification_times(site)
    found = {each.table: each.examples for each in verify(site.home, plan())[1] if each.differing}
    assert modification_times(site) == before
    assert set(found) == {"silver", "quarantine_events", "quarantine", "mart_daily_totals"}
    assert [example.split(", ", 1)[1] for example in found["silver"]] == [
        "transaction_id a, batch 1: stored once too often",
        "transaction_id b, batch 1: missing",
        "transaction_id c, batch 1: amount is 11.0000, not 10.0000",
        "transaction_id a, batch 1: should not be there",
    ]

    replace = Lake.replace

    def die_after_silver(lake, table, *args, **options):
        replace(lake, table, *args, **options)
        if table.name == "silver" and not isinstance(lake, ScratchLake):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Lake, "replace", die_after_silver)
        rebuild(site.home, plan())
    assert (
        site.sql("select sum(net_eur) from silver union all select net_eur from mart_daily_totals")
        == [(30,)] * 2
    )

    assert rebuild(site.home, plan()) == 1
    assert [each for each in verify(site.home, plan())[1] if each.differing] == []
    assert sorted(site.sql(STAMPS)) == stamps
    assert site.book(checks=["reconciliation"])["reconciliation"].passed


def test_a_rebuild_from_a_damaged_bronze_is_refused(site):
    site.damage("bronze", lambda rows: rows[1:])
    with pytest.raises(NovapayError, match="4 records were read, and bronze has 3"):
        rebuild(site.home, plan())
    assert site.sql("select count(*) from silver") == [(3,)]


def close(site, total=""):
    site.book(
        {"decisions/close.csv": f"action,period,total,decided_by,reason\nclose,2025-03,{total},me,done\n"}
    )


@pytest.mark.parametrize(
    ("signed", "message"),
    [
        pytest.param(
            "", "at its close goes from 30.00 to 0.00 EUR before fees\\. Nothing", id="closed at any total"
        ),
        pytest.param(
            "30.00", "to 0.00 EUR before fees; its close no longer applies", id="closed at a signed total"
        ),
    ],
)
def test_a_rebuild_changes_a_closed_total_only_if_the_period_is_named(site, monkeypatch, signed, message):
    close(site, signed)
    # A rule whose condition was edited in place holds every old payment.
    edited = rules.RULES[2]._replace(is_broken=lambda _: F.col("transaction.amount") != 0)
    monkeypatch.setattr(rules, "RULES", (*rules.RULES[:2], edited, *rules.RULES[3:]))

    def files():
        return {
            path: at
            for path, at in modification_times(site).items()
            if path.is_file() and ".lock" not in path.name
        }

    before = files()
    with pytest.raises(NovapayError, match=f"2025-03 is closed.*{message}.*rebuild --change-closed 2025-03"):
        rebuild(site.home, plan(), ["2025-02"])
    assert files() == before
    run(site, "rebuild", "--change-closed", "2025-03")
    assert site.sql("select count(*) from silver") == [(0,)]


def test_a_rebuild_restores_a_signed_total_that_damage_had_changed(site):
    close(site, "30.00")
    site.damage("silver", lambda rows: rows[1:])
    rebuild(site.home, plan())
    assert site.sql("select sum(net_eur) from silver") == [(30,)]
