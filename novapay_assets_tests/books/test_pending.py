"""A pending row moves no money. Its final row replaces it, and it never replaces a final row."""

from itertools import permutations

import pytest

from novapay_assets_tests.commands import run
from novapay_assets_tests.site import HEADER, Site, payment, payments

SETTINGS = """
folders.transactions.values = { status = { pending = "pending" } }
feeds.latest.on_conflict = "latest"
"""
FEEDS = ("holding", "latest")
STATUS = {"p": "pending", "a": "approved", "d": "declined"}
# Each transaction id spells the statuses of its rows, in the order in which they land. A bar ends a pass.
SEQUENCES = sorted({"".join(order) for final in "ad" for order in permutations(("p", "p", final, "|"))})


def lines(rows, feed="default"):
    records = (f"{payment(id, customer=f'{feed}-{id}')},{STATUS[letter]}" for id, letter in rows)
    return "\n".join([f"{HEADER},status", *records, ""])


def next_payments(feed):
    at = "2025-03-14T10:30:00Z"
    return payments(*(payment(f"next-{id}", at=at, customer=f"{feed}-{id}") for id in SEQUENCES))


@pytest.fixture(scope="module")
def landed(tmp_path_factory):
    """Every sequence, in both feeds. In batch 3, each sequence's customer then makes another payment."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("novapay_assets.ingestion.bronze.STILL_SECONDS", 0)
        site = Site(tmp_path_factory.mktemp("pending"))
        site.configure(SETTINGS)
        for part in (0, 1):
            rows = [(id, letter) for id in SEQUENCES for letter in id.split("|")[part]]
            site.book({f"transactions/{feed}/{part}.csv": lines(rows, feed) for feed in FEEDS})
        site.book({f"transactions/{feed}/2.csv": next_payments(feed) for feed in FEEDS})
    return site


@pytest.mark.parametrize("feed", FEEDS)
def test_in_any_order_the_final_row_is_booked_and_nothing_is_held(landed, feed):
    booked = f"""select transaction_id, max_by(status, position), sum(net_eur),
        sum(if(entry = 'reversal', -1, 1)) from silver where feed = '{feed}' and batch < 3 group by 1"""
    assert sorted(landed.sql(booked)) == sorted(
        (id, "approved", 10, 1) if "a" in id else (id, "declined", 0, 1) for id in SEQUENCES
    )
    assert landed.sql("select raw from quarantine where status = 'open'", as_of=2) == []


@pytest.mark.parametrize("feed", FEEDS)
def test_scoring_counts_one_payment_however_many_rows_reported_it(landed, feed):
    counts = f"select distinct inputs.customer_count_1h from risk_scores where batch = 3 and feed = '{feed}'"
    assert landed.sql(counts) == [(1,)]


def test_the_proof_holds(landed):
    run(landed, "proof")


def test_a_final_row_that_is_held_replaces_the_pending_one_when_it_is_released(silver_site):
    silver_site.configure(SETTINGS)
    silver_site.book({"transactions/1.csv": lines([("t", "p")])})
    silver_site.book({"transactions/2.csv": f"{HEADER},status\n{payment('t', '5', 'USD')},approved\n"})
    assert silver_site.sql("select open_rules from quarantine") == [(["E02_MISSING_RATE"],)]
    silver_site.book({"fx/a.csv": "currency,rate_date,per_eur\nUSD,2025-03-14,1.25\n"})
    assert silver_site.sql("select status, entry, net_eur from silver order by batch, position") == [
        ("pending", "booking", 0),
        ("pending", "reversal", 0),
        ("approved", "correction", 4),
    ]
