import json

import pytest

from novapay_assets.errors import UsageError
from novapay_assets_tests.commands import run
from novapay_assets_tests.site import Site, payment, payments


def test_a_landed_file_can_be_queried_after_a_run(site):
    site.land(
        {
            "transactions/a.csv": payments(payment("a", "10.10"), payment("b", "-1")),
            "transactions/bad.csv": "x\n1\n",
        }
    )
    first = site.cli("run")
    assert first.returncode == 1
    assert "transactions/bad.csv" in first.stderr
    again = site.cli("run")
    assert (again.returncode, "Nothing new" in again.stdout) == (0, True)

    answer = site.cli(
        "sql", "select net_eur, transaction_date from silver", "--format", "json", TZ="Asia/Tokyo"
    )
    assert json.loads(answer.stdout) == [{"net_eur": "10.10", "transaction_date": "2025-03-14T10:00:00Z"}]
    assert "2 received = 1 booked + 1 held" in run(site, "status")


def test_a_home_may_have_spaces_and_accents_in_its_path(tmp_path):
    site = Site(tmp_path / "Mes données #1" / "home")
    for name in ("a", "b"):
        site.run({f"transactions/{name}.csv": payments(payment(name), payment(f"held-{name}", "-1"))})
    assert site.sql("select transactions from mart_daily_totals") == [(2,)]
    run(site, "verify")
    assert [each.name for each in tmp_path.iterdir()] == ["Mes données #1"]
    with pytest.raises(UsageError, match="its path has"):
        Site(tmp_path / "a[1]")


def test_wrong_settings_exit_2_and_name_the_key(site):
    site.configure("engin = 'spark'")
    done = site.cli("run")
    assert (done.returncode, done.stdout) == (2, "")
    assert '"engin"' in done.stderr


def test_an_invalid_policy_exits_2_or_1_if_an_earlier_valid_one_can_be_used(site):
    broken = "[signals.large]\npoints = 1\nwhen = 'amout_eur > 1'"
    site.configure(policy=broken)
    assert site.cli("run").returncode == 2
    site.configure(policy=broken.replace("amout", "amount"))
    site.book({"transactions/a.csv": payments(payment("a"))})
    site.configure(policy=broken)
    site.land({"transactions/b.csv": payments(payment("b"))})
    done = site.cli("run")
    assert (done.returncode, "line 3" in done.stderr) == (1, True)
    assert site.sql("select score from risk_scores") == [(1,), (1,)]
