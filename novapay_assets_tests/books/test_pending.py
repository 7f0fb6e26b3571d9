"""A pending row moves no money, gives way to its final row, and never replaces one."""

from itertools import permutations

import pytest

from novapay_assets_tests.commands import run
from novapay_assets_tests.site import HEADER, payment

SETTINGS = """
folders.transactions.values = { status = { pending = "pending" } }
feeds.latest.on_conflict = "latest"
"""
# Each id's rows, in the order in which they land. A bar ends a pass.
STORIES = {"".join(order): order for final in "ad" for order in permutations(("p", "p", final, "|"))}
STATUS = {"p": "pending", "a": "approved", "d": "declined"}


def lines(rows):
    return "\n".join(
        [f"{HEADER},status", *(f"{payment(id, customer=id)},{STATUS[each]}" for id, each in rows), ""]
    )


@pytest.mark.parametrize("feed", ["holding", "latest"])
def test_in_any_order_the_final_row_stands_and_nothing_waits(site, feed):
    site.configure(SETTINGS)
    for part in (0, 1):
        site.book(
            {
                f"transactions/{feed}/{part}.csv": lines(
                    (id, each) for id in STORIES for each in id.split("|")[part]
                )
            }
        )
    standing = """select transaction_id, max_by(status, position), sum(net_eur),
        sum(if(entry = 'reversal', -1, 1)) from silver group by 1"""
    assert sorted(site.sql(standing)) == sorted(
        (id, "approved", 10, 1) if "a" in id else (id, "declined", 0, 1) for id in STORIES
    )
    assert site.sql("select raw from quarantine where status = 'open'") == []

    # Each story's customer has made one payment, however many rows told of it.
    later = (payment(f"next-{id}", at="2025-03-14T10:30:00Z", customer=id) for id in STORIES)
    site.book({f"transactions/{feed}/2.csv": "\n".join([HEADER, *later, ""])})
    assert site.sql("select distinct inputs.customer_count_1h from risk_scores where batch = 3") == [(1,)]
    run(site, "proof")


def test_a_final_row_that_is_held_replaces_the_pending_one_when_it_is_released(site):
    site.configure(SETTINGS)
    site.book({"transactions/1.csv": lines([("t", "p")])})
    site.book({"transactions/2.csv": f"{HEADER},status\n{payment('t', '5', 'USD')},approved\n"})
    assert site.sql("select open_rules from quarantine") == [(["E02_MISSING_RATE"],)]
    site.book({"fx/a.csv": "currency,rate_date,per_eur\nUSD,2025-03-14,1.25\n"})
    assert site.sql("select status, entry, net_eur from silver order by batch, position") == [
        ("pending", "booking", 0),
        ("pending", "reversal", 0),
        ("approved", "correction", 4),
    ]
