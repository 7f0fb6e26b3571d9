"""What a refund does to the queue: it raises no alert of its own, and its money is no longer at stake."""

import pytest

from novapay_assets_tests.commands import rows, run
from novapay_assets_tests.released.edited import differences
from novapay_assets_tests.site import Site

HEADER = "transaction_id,type,amount,currency,transaction_date,customer_id"
HEADER += ",original_transaction_id,merchant_reference"
POLICY = """[signals.large]
when = "amount >= 100 and customer_id <> 'quiet' or type = 'refund'"
points = 70"""


def file(*lines):
    return "\n".join([f"{HEADER},merchant_name", *(f"{line},Shop" for line in lines), ""])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("lake") / "home")
    site.configure('[feeds.psp]\nsettles = "shop"', POLICY)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("novapay_assets.ingestion.bronze.STILL_SECONDS", 0)
        site.book(
            {
                "fx/a.csv": "currency,rate_date,per_eur\nUSD,2025-03-03,1.25\nUSD,2025-03-02,1.25\n"
                "USD,2025-03-05,1.3\n",
                "labels/a.csv": "transaction_id,is_fraud\nfraud,true\n",
                "transactions/shop/a.csv": file(
                    "whole,payment,800,EUR,2025-03-03,whole,,",
                    "at-once,refund,800,EUR,2025-03-04,whole,whole,",
                    "part,payment,500,EUR,2025-03-03,part,,",
                    "dollars,payment,1000,USD,2025-03-03,dollars,,",
                    "both,payment,400,EUR,2025-03-03,both,,",
                    "by-provider,payment,300,EUR,2025-03-03,by-provider,,",
                    "fraud,payment,700,EUR,2025-03-03,quiet,,",
                    "ordinary,payment,60,EUR,2025-03-03,quiet,,",
                ),
                "transactions/other/a.csv": file("row-1,payment,200,EUR,2025-03-03,by-reference,psp-1,"),
            }
        )
        site.run(
            {
                "transactions/shop/b.csv": file(
                    "r1,refund,120,EUR,2025-03-05,part,part,",
                    "r2,refund,30,EUR,2025-03-05,,part,",
                    "r3,refund,1000,USD,2025-03-05,dollars,dollars,",
                    "r4,refund,100,EUR,2025-03-05,both,both,",
                    "r5,refund,700,EUR,2025-03-05,quiet,fraud,",
                    "unexplained,refund,60,EUR,2025-03-05,quiet,ordinary,",
                ),
                "transactions/psp/b.csv": file(
                    "p1,refund,100,EUR,2025-03-05,,,both", "p2,refund,50,EUR,2025-03-05,,,by-provider"
                ),
                "transactions/other/b.csv": file("row-2,refund,20,EUR,2025-03-05,by-reference,psp-1,"),
            }
        )
    return site


def test_what_was_refunded_is_not_at_stake(site):
    assert {case["customer_id"]: case["at_stake_eur"] for case in rows(site, "cases")} == {
        "whole": "0.00",
        "part": "350.00",
        # The refund is worth fewer euros than the payment was, but it returned all the dollars.
        "dollars": "0.00",
        # The shop and its provider report the same 100.
        "both": "300.00",
        "by-provider": "250.00",
        "by-reference": "180.00",
        "quiet": "60.00",
    }


def test_only_the_refund_of_an_ordinary_payment_raises_an_alert(site):
    flagged = "select transaction_id from risk_scores where type = 'refund' and level <> 'low'"
    assert site.sql(flagged) == [("unexplained",)]
    note = run(site, "explain", "r5")
    assert "scored 70: low" in note
    assert "raises no alert" in note


def test_replay_verify_and_a_backtest_agree_with_the_pass(site):
    assert "no difference" in run(site, "replay")
    assert differences(site) == {}
    assert [row["alerts"] for row in rows(site, "backtest", site.home.policy_file)] == [7, 7, 0, 0]


@pytest.mark.parametrize(
    ("customer", "shown"),
    [("part", ["part", "r1", "r2"]), ("both", ["both", "r4"]), ("by-provider", ["by-provider", "p2"])],
)
def test_a_timeline_has_each_refund_once(site, customer, shown):
    (found,) = rows(site, "case", customer)
    assert [each["transaction_id"] for each in found["timeline"]] == shown
