"""Which files count as new, and which feed they belong to."""

import shutil

import pytest

from novapay_assets.ingestion.landing.paths import place_of
from novapay_assets.settings import parse_settings
from novapay_assets_tests.commands import run
from novapay_assets_tests.site import Site, payment, payments

NET = "select coalesce(sum(net_eur), 0) from silver"
SALE = payments(payment("t1", "1050"))
MINOR = '[feeds.acme]\namount_unit = "minor"'


@pytest.mark.parametrize(
    "folder",
    [
        "2025",
        "202503",
        "20250314",
        "2025031410",
        "20250314103000",
        "14032025",
        "03142025",
        "140325",
        "250314",
        "2025-03",
        "2025_3",
        "03.2025",
        "2025-03-14",
        "14-03-2025",
        "3-14-25",
        "2025-03-14T10:00:00Z",
        "2025-W11",
        "2025Q1",
        "Q1-2025",
        "March-2025",
        "14mars2025",
        "Mar25",
        "date=2025-03-14",
        "year=2025",
        "month=3",
        "ingest_dt=x",
    ],
)
def test_a_date_folder_is_not_a_feed_unless_the_settings_name_it(folder):
    path = f"transactions/{folder}/a.csv"
    assert place_of(path, parse_settings("")).feed == "default"
    assert place_of(path, parse_settings(f'[feeds."{folder}"]')).feed == folder
    assert place_of(path, parse_settings(f'[feeds.p]\nsettles = "{folder}"')).feed == folder


@pytest.mark.parametrize(
    "folder",
    [
        "20014567",
        "4445-0001",
        "202513",
        "20250332 2025-02-30",
        "1234",
        "12-345",
        "19000101",
        "may",
        "account=7",
        "provider=acme",
    ],
)
def test_a_folder_that_is_not_a_date_is_a_feed(folder):
    assert place_of(f"transactions/{folder}/a.csv", parse_settings("")).feed == folder


def test_a_folder_that_differs_from_its_feed_by_case_waits_for_the_settings(site):
    site.configure(MINOR)
    findings = site.book({"transactions/Acme/a.csv": SALE}, checks=["refused_files"])
    assert (
        'its folder is "Acme", and the settings name the feed "acme"'
        in findings["refused_files"].offenders[0]
    )
    site.configure(MINOR.replace("acme", "Acme"))
    site.book()
    assert site.sql("select feed, string(net_eur) from silver") == [("Acme", "10.50")]


def forget_caches(site):
    shutil.rmtree(site.path / "lake/_novapay/notes")


def test_a_voided_file_lands_again_only_if_it_is_written_after_its_settings_changed(site, tmp_path):
    site.book({"transactions/acme/a.csv": SALE, "transactions/acme/copy.csv": SALE})
    run(site, "void", "--file", "acme/a.csv", "--reason", "misread")
    site.book({"transactions/acme/a.csv": SALE, "transactions/acme/copy.csv": SALE})
    forget_caches(site)
    site.book()
    assert site.sql(NET) == [(0,)]

    site.configure(MINOR)
    site.book()
    (site.path / "landing/transactions/acme/a.csv").chmod(0o640)
    copied = Site(shutil.copytree(site.path, tmp_path / "copy"))
    forget_caches(copied)
    copied.book()
    assert copied.sql(NET) == [(0,)]
    assert copied.sql("select max(batch) from batches") == [(3,)]

    copied.book({"transactions/acme/a.csv": SALE})
    assert copied.sql("select string(sum(net_eur)) from silver") == [("10.50",)]


def test_a_voided_file_can_land_again_under_a_new_name(site):
    site.book({"transactions/a.csv": SALE})
    run(site, "void", "--file", "a.csv", "--reason", "by mistake")
    site.book({"transactions/b.csv": SALE})
    assert site.sql(NET) == [(1050,)]


CURRENT_VALUE_FILES = {
    "fx": ("currency,rate_date,rate\nUSD,2025-03-14,{}\n", "0.92", "0.98"),
    "lists": ("list,value,removed\nblocked,c1,{}\n", "false", "true"),
    "labels": ("transaction_id,is_fraud\nt1,{}\n", "true", "false"),
    "merchants": ("merchant_id,merchant_name\nm,{}\n", "Old", "New"),
    "customers": ("customer_id,risk_level\nc1,{}\n", "low", "high"),
}
CURRENT = """select
    (select string(double(max_by(rate, position))) from fx_rates),
    (select string(max_by(removed, position)) from lists),
    (select string(max_by(is_fraud, position)) from labels),
    (select max(merchant_name) from merchants),
    (select max(risk_level) from customer_scd2 where is_current)"""


def test_only_a_new_file_restores_old_values(site):
    def files(name, which):
        return {
            f"{kind}/{name}": text.format(values[which])
            for kind, (text, *values) in CURRENT_VALUE_FILES.items()
        }

    first, second = (
        [tuple(values[which] for _, *values in CURRENT_VALUE_FILES.values())] for which in (0, 1)
    )
    site.book(files("1.csv", 0))
    site.book(files("2.csv", 1))
    site.book(files("1.csv", 0))
    assert site.sql(CURRENT) == second
    forget_caches(site)
    for kind in CURRENT_VALUE_FILES:
        (site.path / f"landing/{kind}/1.csv").rename(site.path / f"landing/{kind}/archived.csv")
    site.book()
    forget_caches(site)
    site.book(files("archived.csv", 0))
    assert site.sql(CURRENT) == second
    site.book(files("3.csv", 0))
    assert site.sql(CURRENT) == first


def test_a_labels_file_that_grows_does_not_apply_its_old_lines_again(site):
    site.book({"labels/log.csv": "transaction_id,is_fraud\nt1,true\n"})
    site.book({"labels/verdict.csv": "transaction_id,is_fraud\nt1,false\n"})
    site.append("labels/log.csv", "t2,true\n")
    site.book()
    assert site.sql("select transaction_id, is_fraud from labels order by position") == [
        ("t1", True),
        ("t1", False),
        ("t2", True),
    ]


def test_equal_bytes_in_a_second_feed_are_refused_until_a_person_says_whose_they_are(site):
    site.book({"transactions/north/a.csv": SALE})
    findings = site.book({"transactions/south/a.csv": SALE}, checks=["refused_files"])
    assert "the same bytes as transactions/north/a.csv" in findings["refused_files"].offenders[0]
    run(site, "void", "--file", "north/a.csv", "--reason", "it is the south's")
    site.book({"transactions/south/a.csv": SALE})
    assert site.sql("select feed, sum(net_eur) from silver group by 1 order by 1") == [
        ("north", 0),
        ("south", 1050),
    ]
