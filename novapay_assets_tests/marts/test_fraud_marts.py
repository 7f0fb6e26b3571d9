"""`mart_disputes` with its check, and `mart_fraud_weeks`."""

from datetime import date
from decimal import Decimal

from novapay_assets_tests.commands import run
from novapay_assets_tests.site import payment, payments

HEADER = "transaction_id,type,status,direction,amount,currency,transaction_date"
HEADER += ",merchant_id,merchant_name,merchant_reference,original_transaction_id"
LIMITS = '[feeds.psp]\nsettles = "shop"\n[disputes]\nwarn_percent = {}\nwarn_count = 2\n'


def file(*lines):
    def whole(id, kind, day, merchant, reference="", status="approved", direction=""):
        references = f"{reference},{reference * id.startswith('shop')}"
        return f"{id},{kind},{status},{direction},10,EUR,2025-{day},{merchant},{references}"

    return "\n".join([HEADER, *(whole(*line) for line in lines), ""])


def test_each_chargeback_counts_once_for_its_payment_s_merchant_and_the_check_names_that_merchant(site):
    site.configure(LIMITS.format(30))
    findings = site.run(
        {
            "transactions/shop/a.csv": file(
                *((f"g{n}", "payment", "03-03", "m1,Gadgets") for n in range(6)),
                ("declined", "payment", "03-03", "m1,Gadgets", "", "declined"),
                ("bread", "payment", "02-03", ",Bakery"),
                ("shop-1", "chargeback", "03-20", "m1,Gadgets", "g1"),
            ),
            "transactions/psp/a.csv": file(
                ("p1", "payment", "03-03", ",PSP", "g1"),
                ("same-as-shop-1", "chargeback", "03-20", ",PSP", "g1"),
                ("raised", "chargeback", "03-21", ",PSP", "g2"),
                ("won", "chargeback", "03-25", ",PSP", "g2", "approved", "in"),
                ("stale", "chargeback", "03-21", ",PSP", "bread"),
            ),
        }
    )
    assert site.sql("select * from mart_disputes order by month, merchant_name") == [
        (date(2025, 2, 1), None, "Bakery", 1, 0, 0),
        (date(2025, 3, 1), None, "Bakery", 0, 1, None),
        (date(2025, 3, 1), "m1", "Gadgets", 6, 2, Decimal("33.33")),
    ]
    named = ["Gadgets (m1): in 2025-03, 2 chargebacks to 6 payments, or 33.33%"]
    assert findings["dispute_rates"].offenders == named

    site.configure(LIMITS.format(34))
    assert site.run()["dispute_rates"].passed
    site.configure(LIMITS.format(30))
    assert (
        site.run({"transactions/shop/b.csv": file(("april", "payment", "04-03", ",Bakery"))})[
            "dispute_rates"
        ].offenders
        == named
    )
    assert site.run({"transactions/shop/c.csv": file(("may", "payment", "05-03", ",Bakery"))})[
        "dispute_rates"
    ].passed


def test_the_weeks_give_the_volume_the_fraud_and_each_analyst_s_share(site):
    site.configure('timezone = "UTC"', 'signals.large = { when = "amount >= 100", points = 70 }')
    sent = [
        *(
            payment(id, 100, at="2025-03-09T12:00:00Z", customer=id[0])
            for id in ("a1", "a2", "b", "c", "d1", "d2")
        ),
        *(payment(id, 10, at="2025-03-10T12:00:00Z") for id in ("missed", "fine", "void")),
    ]
    verdicts = [
        "a1,true,2025-03-09T13:00:00Z,ana",
        "a2,true,2025-03-10T02:00:00Z,ana",
        "b,false,2025-03-10T04:00:00Z,ana",
        "c,false,2025-03-10T12:00:00Z,max",
        "d1,false,2025-03-10T12:00:00Z,max",
        *(f"{id},true,2025-03-12T00:00:00Z," for id in ("missed", "void")),
    ]
    labels = "\n".join(["transaction_id,is_fraud,labelled_at,decided_by", *verdicts])
    site.run({"transactions/a.csv": payments(*sent), "labels/a.csv": labels})
    run(site, "void", "void", "--reason", "test traffic")
    site.run()
    shares = [
        {"analyst": "ana", "cases": 2, "percent": Decimal("66.67")},
        {"analyst": "max", "cases": 1, "percent": Decimal("33.33")},
    ]
    assert site.sql("select * from mart_fraud_weeks order by week") == [
        (date(2025, 3, 3), 6, 600, 2, 200, Decimal("33.33"), 0, 0, 4, 0, None, []),
        # The cases of a, b and c were closed after 14, 16 and 24 hours. That of d is still open.
        (date(2025, 3, 10), 2, 20, 1, 10, 50, 0, 0, 0, 3, 16.0, shares),
    ]
