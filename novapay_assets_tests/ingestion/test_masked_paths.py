"""Card numbers in file names. The numbers are the card schemes' public test numbers."""

import pytest

from novapay_assets.ingestion.landing.masked_paths import masked
from novapay_assets.lake.store import Lake
from novapay_assets.lake.tables import FILES
from novapay_assets.pipeline.work import find_work
from novapay_assets_tests.commands import run
from novapay_assets_tests.site import payment, payments
from novapay_assets_tests.unattended.contents import contents

CARD, SAME_ENDING = "4242424242424242", "4000000000024242"
REGISTRY = "select path, status from files order by batch, path"


@pytest.mark.parametrize(
    ("path", "stored"),
    [
        (f"transactions/dispute_{CARD}.csv", "transactions/dispute_************4242.csv"),
        (f"labels/{CARD}/4242-4242-4242-4242.csv", "labels/************4242/****-****-****-4242.csv"),
        (f"transactions/2025/pan={CARD}/a.csv", "transactions/2025/pan=************4242/a.csv"),
        (f"transactions/{CARD}/{CARD}.csv", f"transactions/{CARD}/************4242.csv"),
        ("transactions/4242/4242/4242/4242.csv", "transactions/4242/4242/4242/4242.csv"),
        ("transactions/4455667_20250318.csv", "transactions/4455667_20250318.csv"),
        ("transactions/export_20250314103000.csv", "transactions/export_20250314103000.csv"),
    ],
)
def test_a_path_is_masked_except_for_its_feed(path, stored):
    assert masked(path) == stored


def test_nothing_stores_or_shows_the_number(site):
    site.land({f"transactions/{CARD}.csv": payments(payment("a")), f"fx/{CARD}.csv": "name\nx\n"})
    assert "fx/************4242.csv" in find_work(site.home).reason
    findings = site.run({f"transactions/copy of {CARD}.csv": payments(payment("a"))})
    assert findings["refused_files"].offenders[0].startswith("fx/************4242.csv: ")
    site.run({f"transactions/{CARD}.csv": payments(payment("a"))})
    notes = [file.read_bytes() for file in site.path.glob("lake/_novapay/notes/*")]
    assert CARD[:8] not in f"{contents(site)} {findings} {notes}"
    assert find_work(site.home).reason == ""
    assert "voided transactions/************4242.csv" in run(
        site, "void", "--file", f"{CARD}.csv", "--reason", "x"
    )


def test_files_with_the_same_masked_name_stay_distinct(site):
    for card, level in ((CARD, "low"), (SAME_ENDING, "high")):
        site.book({f"customers/{card}.csv": f"customer_id,risk_level\nc,{level}\n"}, assets=["bronze"])
    site.book()
    expected = [
        ("customers/************4242.csv", "ingested"),
        ("customers/************4242.csv (2)", "ingested"),
    ]
    assert site.sql(REGISTRY) == expected
    # If the remaining file took over the other's path, it would be read again as a change of values.
    (site.path / f"landing/customers/{CARD}.csv").unlink()
    assert find_work(site.home).reason == ""


def test_a_file_with_a_masked_name_finds_its_manifest(site):
    site.configure('[feeds.default]\ncontrol = { manifest = ".ctl" }')
    name = f"transactions/{CARD}.csv"
    site.book({name: payments(payment("a")), f"{name}.ctl": "count=1\n"}, assets=["bronze"])
    assert Lake.of(site.home).arrow(FILES, ["status"])["status"].to_pylist() == ["ingested", "ingested"]
