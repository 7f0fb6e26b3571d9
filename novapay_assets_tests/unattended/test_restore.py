"""Runs the manual's backup and restore scripts, and checks the order of decisions and their records."""

import os
import re
import subprocess
import time
from pathlib import Path

from novapay_assets_tests.commands import run
from novapay_assets_tests.site import NOVAPAY, payment, payments

PAGE = (Path(__file__).parents[2] / "docs" / "operations.md").read_text("utf-8")
BOOKS = "select transaction_id, sum(net_eur) from mart_transactions group by 1 order by 1"


def run_script(script, site):
    script = script.replace("/srv/novapay", str(site.path)).replace("/backups", str(site.path.parent))
    env = os.environ | {
        "NOVAPAY_HOME": str(site.path),
        "PATH": f"{Path(NOVAPAY).parent}:{os.environ['PATH']}",
    }
    done = subprocess.run(["bash", "-ec", script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_restore_recovers_the_books_with_the_decisions_made_since_the_backup(site):
    backup, restore = re.findall(r"```sh\n(.*?)```", PAGE.split("## Backup and restore")[1], re.DOTALL)[:2]
    site.run({"transactions/before.csv": payments(payment("before", 90))})
    run_script(backup, site)

    held = payment("fixed", -30), payment("written-off", 5, "USD")
    site.book({"transactions/a.csv": payments(payment("kept", 1), payment("voided", 900), *held)})
    site.book({"transactions/wrong.csv": payments(payment("wrong", 700))})
    run(site, "void", "voided", "--reason", "test")
    run(site, "void", "--file", "wrong.csv", "--reason", "test")
    run(site, "quarantine", "fix", "fixed", "--set", "amount=30", "--reason", "sign")
    run(site, "quarantine", "write-off", "written-off", "--reason", "test")
    site.book()
    site.land({"fx/a.csv": "currency,rate_date,rate\nUSD,2025-03-14,1\n"})
    # This makes the file newer than the decisions on its records.
    (site.path / "landing/transactions/a.csv").touch()
    site.book()
    run(site, "close", "2025-03", "--reason", "signed")
    time.sleep(0.02)
    site.run({"transactions/late.csv": payments(payment("late", 7))})
    books = [("before", 90), ("fixed", 30), ("kept", 1), ("late", 7), ("voided", 0), ("wrong", 0)]
    assert site.sql(BOOKS) == books

    run_script(restore, site)
    assert site.sql(BOOKS) == books
    assert site.sql("select sum(net_eur) from silver", "2025-03") == [(121,)]


def test_a_batch_is_split_only_where_a_decision_names_a_record_that_arrived_before_it(site):
    def land_in_turn(files):
        for name, content in files.items():
            # A file system's clock moves in steps of some milliseconds.
            time.sleep(0.02)
            site.land({name: content})
        site.book()

    void = "action,transaction_id,decided_by,reason\nvoid,{},ana,test\n".format
    sales = {name: {f"transactions/{name}.csv": payments(payment(name))} for name in "abcd"}
    land_in_turn(sales["a"] | sales["b"] | {"decisions/1.csv": void("a")})
    land_in_turn(sales["c"] | {"decisions/2.csv": void("b"), "decisions/3.csv": void("d")} | sales["d"])
    assert site.sql("select transaction_id, applied, batch from decisions order by 1") == [
        ("a", True, 2),
        ("b", True, 3),
        ("d", False, 3),
    ]
