"""Payouts as providers report them, and the bank's statements beside them."""

from novapay_assets_tests.ingestion.statements import balance, camt, entry

STRIPE = "balance_transaction_id,created_utc,currency,gross,fee,net,reporting_category"
PAYOUTS = "payout_id,effective_at_utc,currency,gross,fee,net,reporting_category,balance_transaction_id"


def test_a_later_report_names_the_rows_of_a_payout_and_one_that_failed_is_not_awaited(site):
    sale = "t1,2025-03-10,eur,100,2,98,charge"
    payouts = (
        "po_1,2025-03-12,eur,98,0,98,payout,t2",
        "po_1,2025-03-13,eur,-98,0,-98,payout_reversal,t3",
        "po_2,2025-03-14,eur,98,0,98,payout,t4",
    )
    first = camt(balance("OPBD", 0) + balance("CLBD", 98) + entry(98))
    after_a_gap = camt(balance("OPBD", 90) + balance("CLBD", 90)).replace("03-14", "03-20")
    files = {
        "transactions/stripe/activity.csv": f"{STRIPE}\n{sale}\n",
        "transactions/stripe/payouts.csv": "\n".join([PAYOUTS, *payouts, ""]),
        "bank/14.xml": first,
        "bank/20.xml": after_a_gap,
    }
    assert site.book(files, checks=["statements_follow"])["statements_follow"].offenders == [
        "FR76 0001: 98 EUR on 2025-03-14, then 90 on 2025-03-20. -8 is in no statement"
    ]
    stand = "select payout_id, status, unexplained from payouts order by 1"
    assert site.sql(stand) == [("po_1", "returned", None), ("po_2", "arrived", None)]

    missing = camt(balance("OPBD", 98) + balance("CLBD", 90) + entry(8, "DBIT")).replace("03-14", "03-17")
    files = {
        "transactions/stripe/paid.csv": f"{STRIPE},automatic_payout_id\n{sale},po_2\n",
        "bank/17.xml": missing,
    }
    assert site.book(files, checks=["statements_follow"])["statements_follow"].passed
    assert site.sql(stand) == [("po_1", "returned", None), ("po_2", "arrived", 0)]
    assert site.sql(stand, as_of=1)[1] == ("po_2", "arrived", None)
