"""Upgrades and continues a home that the first release wrote. `write_format_1.sh` made the archive."""

import json
import re
import shlex
from pathlib import Path

import pytest

from novapay_assets.errors import NovapayError
from novapay_assets.ingestion.landing import masked_paths
from novapay_assets.pipeline.work import find_work
from novapay_assets_tests.commands import rows, run
from novapay_assets_tests.released.edited import differences, released_home
from novapay_assets_tests.site import payment, payments

TOTAL = "select sum(net_eur) from mart_daily_totals"
CHANGELOG = Path(__file__).parents[2] / "CHANGELOG.md"


@pytest.fixture
def site(tmp_path):
    return released_home(tmp_path / "home")


def stored_format(site):
    return json.loads((site.path / "lake/_novapay/format.json").read_text())["format"]


def last_version(site, table):
    return max(site.path.glob(f"lake/{table}/_delta_log/*.json")).stem


def test_the_first_pass_upgrades_the_home(tmp_path):
    site = released_home(tmp_path / "home", upgraded=False)
    resent = payment("sound-1", at="2025-03-14T10:01:00Z", customer="c")
    assert site.run({"transactions/new.csv": payments(resent, payment("new", "1"))})["reconciliation"].passed
    assert stored_format(site) == 3
    # Nine payments of 10 euros and nine of 5 dollars, less a void. Then 100 euros came late.
    assert (site.sql(TOTAL, "2025-03"), site.sql(TOTAL)) == ([(116,)], [(217,)])
    assert site.sql("select status from quarantine where transaction_id = 'sound-1'") == [("duplicate",)]
    assert site.sql("select path from files where batch > 13") == [("transactions/new.csv",)]


def test_an_upgrade_keeps_the_results_and_the_current_rules_reproduce_them(site):
    assert (site.sql(TOTAL, "2025-03"), site.sql(TOTAL)) == ([(116,)], [(216,)])
    assert site.sql("select max(batch), sum(balance_change) from silver where currency = 'USD'") == [(9, 45)]
    run(site, "proof")
    run(site, "replay")
    assert differences(site) == differences(site, everything=True) == {}


def test_the_changelogs_queries_find_and_repair_the_wrong_write_offs(site):
    finds, exports = (
        shlex.split(each)[2] for each in re.findall(r'novapay sql "[^"]+"', CHANGELOG.read_text())
    )
    # The changelog's step before these queries is a rebuild, which `test_additions.py` runs on this home.
    found = rows(site, "sql", finds)
    assert [(row["currency"], row["records"]) for row in found] == [("EUR", 7), ("XYZ", 9)]

    query = exports.replace("decisions/FILE", found[0]["_file"])
    site.run({"transactions/again.csv": payments(*(row["raw"] for row in rows(site, "sql", query)))})
    held = "select transaction_id, amount from quarantine where status = 'open' order by 1"
    assert site.sql(held) == [(f"negative-{n}", -500) for n in range(1, 10)]
    assert site.sql(TOTAL, "2025-03") == [(116,)]


def test_a_log_entry_that_a_power_cut_emptied_stops_the_upgrade(tmp_path):
    site = released_home(tmp_path / "home", upgraded=False)
    max(site.path.glob("lake/bronze/_delta_log/*.json")).write_bytes(b"")
    with pytest.raises(NovapayError, match="lake/bronze is damaged"):
        site.book()
    assert stored_format(site) == 1


def test_a_batch_whose_log_entry_is_gone_without_a_trace_fails_reconciliation(tmp_path):
    site = released_home(tmp_path / "home", upgraded=False)
    for file in site.path.glob(f"lake/bronze/_delta_log/{last_version(site, 'bronze')}.*"):
        file.unlink()
    (site.path / "lake/_novapay/notes/audit.json").unlink()
    with pytest.raises(NovapayError, match="not accounted for"):
        site.book({"transactions/new.csv": payments(payment("new"))})


def test_a_file_whose_name_was_stored_unmasked_is_not_read_again(site, monkeypatch):
    with monkeypatch.context() as without_masking:
        without_masking.setattr(masked_paths, "with_cards", lambda paths: [])
        site.book({"customers/4242424242424242.csv": "customer_id,risk_level\nc,high\n"})
    assert find_work(site.home).reason == ""


def test_without_new_files_one_batch_reads_the_held_records_again(site):
    site.book()
    site.book()
    assert site.sql("select max(batch) from batches") == [(14,)]


def test_old_scores_count_in_cases_and_features_before_and_after_a_pass(site):
    def at_stake():
        return {each["customer_id"]: each["at_stake_eur"] for each in rows(site, "cases")}["c"]

    # Five payments of 10 euros, and six of 5 dollars at 1.25 that were scored with no rate.
    assert at_stake() == "74.00"
    site.configure(
        policy="""features.seen = { value = "count(*)", by = "extra['none'] is null", within = "30d" }"""
    )
    ((before,),) = site.sql("select count(*) from risk_scores where role = 'first' and as_at < '2025-03-31'")
    site.book({"transactions/new.csv": payments(payment("new", at="2025-03-31T00:00:00Z"))})
    assert site.sql("select declared_inputs['seen'] from risk_scores where transaction_id = 'new'") == [
        (str(before),)
    ]
    assert at_stake() == "74.00"
