"""Upgrades a home with files that the first release parsed differently from the current reader.

`write_format_1_readings.sh` made the archive.
"""

from novapay_assets_tests.commands import run
from novapay_assets_tests.released.edited import released_home
from novapay_assets_tests.site import payment, payments


def test_old_batches_keep_their_results_and_resends_are_not_booked_again(tmp_path):
    site = released_home(tmp_path / "home", "format-1-readings")
    resent = payment('="007"', customer="c"), payment("007", "10.0", customer="c")
    site.land(
        {"transactions/b.csv": payments(*resent, payment("spaced", 20, merchant="Chez Paul", customer="c"))}
    )
    site.append("transactions/a.csv", f"c\n{payment('more', 100, customer='c')}\n")
    site.run()

    new = "select transaction_id, status from quarantine where entered_batch = 3 order by position"
    assert site.sql(new) == [("007", "duplicate"), ("007", "duplicate"), ("spaced", "duplicate")]
    entries = "select transaction_id, customer_id, net_eur from silver where batch = 3 order by position"
    # The current reader knows the zone HKT, and the current policy treats "High" as "high".
    assert site.sql(entries) == [("zoned", "c", 40), ("cut", None, -8), ("cut", "c", 8), ("more", "c", 100)]
    assert site.sql("select distinct batch, score from risk_scores where customer_id = 'c' order by 1") == [
        (1, 0),
        (2, 0),
        (3, 10),
    ]
    run(site, "verify")
    run(site, "replay")
