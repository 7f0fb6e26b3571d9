"""Upgrades, seals and continues a home that release 0.2.0 wrote. `write_format_2.sh` made the archive.

The archive also holds that release's output for each table, for the cases and for the journal.
"""

import json
import shutil
import stat
from itertools import count

import pytest

from novapay_assets.defs.graph import plan
from novapay_assets.errors import NovapayError
from novapay_assets.lake import catalog
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.delta.logs import TableLogs
from novapay_assets.migrations.upgrading import upgrade
from novapay_assets.pipeline.rebuilding import rebuild
from novapay_assets.pipeline.steps import LAKE_SCHEMA
from novapay_assets_tests.commands import rows, run, stamps
from novapay_assets_tests.released.edited import differences, released_home
from novapay_assets_tests.site import payment, payments

DOLLARS = "select sum(net_eur) from silver where transaction_id = 'dollars'"


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    return released_home(tmp_path_factory.mktemp("home"), "format-2")


@pytest.fixture
def site(tmp_path):
    return released_home(tmp_path / "home", "format-2")


def without_new_fields(current, old):
    """Returns the current value without the columns and fields that the old release did not have."""
    if isinstance(current, dict) and isinstance(old, dict):
        return {
            name: without_new_fields(current[name], value) for name, value in old.items() if name in current
        }
    return current


def assert_same_answers(site):
    answers = sorted((site.path / "answers").glob("*.json"))
    assert len(answers) > 25
    for file in answers:
        old, current = json.loads(file.read_text()), rows(site, "sql", f"select * from {file.stem}")
        assert len(current) == len(old), file.stem
        assert [
            row for row in old if not any(without_new_fields(each, row) == row for each in current)
        ] == [], file.stem


def test_before_the_upgrade_a_command_changes_nothing_and_says_what_to_run(tmp_path):
    site = released_home(tmp_path / "home", "format-2", upgraded=False)
    site.path.chmod(0o755)
    before = stamps(site)
    for command in (["sql", "select 1"], ["status"], ["verify"], ["rebuild"], ["cases"]):
        with pytest.raises(NovapayError, match="run `novapay upgrade`"):
            run(site, *command)
    assert stamps(site) == before

    assert "up to batch 5 are sealed" in run(site, "upgrade")
    assert "nothing to upgrade" in run(site, "upgrade")
    assert site.sql("select max(batch) from batches") == [(5,)]


def test_the_upgrade_closes_the_home_to_other_accounts(tmp_path):
    site = released_home(tmp_path / "home", upgraded=False)
    site.path.chmod(0o755)
    run(site, "upgrade")
    assert stat.S_IMODE(site.path.stat().st_mode) == 0o750


def test_after_the_upgrade_every_table_and_mart_has_the_same_rows(upgraded):
    assert_same_answers(upgraded)
    assert rows(upgraded, "journal", "2025-03") == json.loads((upgraded.path / "journal.json").read_text())
    cases = json.loads((upgraded.path / "cases.json").read_text())
    assert [case["case_id"] for case in rows(upgraded, "cases")] == [case["case_id"] for case in cases] != []
    for command in ("proof", "verify", "replay"):
        run(upgraded, command)


@pytest.mark.parametrize("name", ["format-1-readings", "format-2"])
def test_an_upgrade_that_is_stopped_after_each_commit_ends_where_a_clean_one_ends(
    tmp_path, monkeypatch, name
):
    clean = released_home(tmp_path / "clean", name)
    site, commit = released_home(tmp_path / "stopped", name, upgraded=False), TableLogs.commit
    for allowed in count(1):
        commits = count(1)

        def stopping(*args, commits=commits, allowed=allowed):
            commit(*args)
            if next(commits) == allowed:
                raise KeyboardInterrupt

        with monkeypatch.context() as patched:
            patched.setattr(TableLogs, "commit", stopping)
            try:
                upgrade(site.home, LAKE_SCHEMA)
                break
            except KeyboardInterrupt:
                with pytest.raises(catalog.NeedsUpgrade):
                    site.sql("select 1")
    assert allowed > 2
    seals = [json.loads((each.path / "lake/_novapay/seal.json").read_text()) for each in (site, clean)]
    assert seals[0] == seals[1]


def test_a_rebuild_keeps_what_todays_rules_would_not_book(site):
    site.run({"transactions/shop/2.csv": payments(payment("april", at="2025-04-02"))})
    rebuild(site.home, plan())
    # 80 dollars at 0.8 to the euro, which is the inverse of the day before's 1.25.
    assert site.sql(DOLLARS) == [(100,)]
    assert differences(site) == {}
    assert {"silver", "fx_rates"} <= set(differences(site, everything=True))

    with pytest.raises(NovapayError, match="`novapay rebuild --all --change-closed 2025-03`"):
        rebuild(site.home, plan(), everything=True)
    assert site.sql(DOLLARS) == [(100,)]
    rebuild(site.home, plan(), ["2025-03"], everything=True)
    assert site.sql(DOLLARS) == [(None,)]
    assert differences(site) == differences(site, everything=True) == {}


def test_damaged_sealed_rows_are_repaired_where_todays_rules_give_the_same(site):
    site.damage("merchants", lambda found: [row | {"merchant_name": "Other"} for row in found])
    shutil.rmtree(site.path / "lake/customer_changes")
    found = differences(site)
    assert set(found) == {"merchants", "customer_changes"}
    assert "merchant_name is Other, not Shop" in found["merchants"][0]
    rebuild(site.home, plan())
    assert differences(site) == {}
    assert site.sql("select merchant_name from merchants") == [("Shop",)]


def test_a_rebuild_that_cannot_reproduce_sealed_rows_changes_nothing_and_suggests_all(site):
    site.damage("silver", lambda found: [row for row in found if row["transaction_id"] != "a2"])
    assert "batch 2: the sealed rows differ" in differences(site)["silver"][0]
    before = site.sql("select * from silver order by position, batch")
    with pytest.raises(NovapayError, match=r"silver in batch 2\. Nothing was changed.*rebuild --all"):
        rebuild(site.home, plan())
    assert site.sql("select * from silver order by position, batch") == before


def test_a_changed_line_of_sealed_bronze_is_found(site):
    site.damage("bronze", lambda found: [found[0] | {"raw": "changed"}, *found[1:]])
    with pytest.raises(NovapayError, match="bronze differs from its digest"):
        differences(site)


def test_a_second_verify_computes_only_the_new_batches_and_still_finds_damage(site, monkeypatch):
    site.run({"transactions/shop/2.csv": payments(payment("april", at="2025-04-02"))})
    assert differences(site) == {}
    site.run({"transactions/shop/3.csv": payments(payment("may", at="2025-05-02"))})
    computed, advance = set(), CommitLog.advance

    def recording(commit_log, step, needs):
        computed.add(commit_log.cursor(step.name) + 1)
        advance(commit_log, step, needs)

    monkeypatch.setattr(CommitLog, "advance", recording)
    assert differences(site) == {}
    assert computed == {7}

    site.damage("silver", lambda found: [row for row in found if row["transaction_id"] != "april"])
    assert "transaction_id april, batch 6: missing" in differences(site)["silver"][0]


def test_a_copy_of_the_home_delivers_nothing_and_a_resend_with_its_card_masked_is_a_duplicate(site):
    resent = (site.path / "landing/transactions/shop/1.csv").read_text().splitlines()
    site.run({"transactions/shop/2.csv": f"{resent[0]}\n{resent[5]}\n"})
    assert site.sql("select path from files where batch > 5") == [("transactions/shop/2.csv",)]
    assert site.sql("select status from quarantine where transaction_id = 'typed'") == [("duplicate",)]
    assert site.sql("select transaction.merchant_reference from bronze where batch = 6") == [
        ("************1111",)
    ]
