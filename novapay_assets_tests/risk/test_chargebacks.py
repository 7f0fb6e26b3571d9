"""Chargebacks as labels, and labels that match no transaction."""

import pytest

from novapay_assets.risk.labels.chargebacks import is_for_fraud
from novapay_assets_tests.commands import run

HEADER = "transaction_id,type,direction,original_transaction_id,merchant_reference,dispute_reason,"
HEADER += "transaction_date,customer_id,amount,currency,merchant_name\n"
POLICY = """
review = 0
features.known = { value = "frauds()", by = "customer_id", within = "120d" }
"""


def paid(id, day, customer, alias="", reference=""):
    return f"{id},payment,,{alias},{reference},,2025-{day}T12:00:00Z,{customer},50,EUR,Shop\n"


def disputed(id, day, named, way="out", reason=""):
    return f"{id},chargeback,{way},{named},,{reason},2025-{day}T12:00:00Z,,50,EUR,Shop\n"


def known(site, prefix):
    query = (
        f"select customer_id, declared_inputs['known'] from risk_scores where transaction_id like '{prefix}%'"
    )
    return {customer for customer, count in site.sql(query) if count != "0"}


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        *(
            (each, True)
            for each in (None, "general", "fraudulent", "Unauthorised payment", "10.4", "MC 4837")
        ),
        *((each, True) for each in ("No Cardholder Authorization", "Transaction non autorisée")),
        ("Non-fraud: goods not received", False),
        *(
            (each, False)
            for each in ("product_not_received", "Duplicate", "13.1", "4853", "Produit non reçu")
        ),
    ],
)
def test_which_reasons_are_fraud(reason, expected):
    assert is_for_fraud(reason) is expected


def test_a_chargeback_labels_its_payment_of_any_age_until_it_is_won_or_voided(site):
    site.configure('[feeds.acquirer]\nsettles = "shop"', POLICY)
    customers = ("lost", "won", "again", "judged", "goods", "alias", "voided", "late", "settled")
    first = [paid(f"p-{c}", "01-05", c, alias=f"psp-{c}") for c in customers if c != "late"]
    site.book(
        {
            "transactions/shop/1.csv": HEADER + "".join(first),
            "transactions/acquirer/1.csv": HEADER + paid("theirs", "01-06", "", reference="p-settled"),
            "labels/1.csv": "transaction_id,is_fraud,labelled_at\np-judged,true,2025-02-01\n",
        }
    )
    raised = [disputed(f"d-{c}", "03-20", f"p-{c}") for c in ("lost", "won", "again", "judged", "voided")]
    raised += [disputed(f"d-{c}", "03-20", f"psp-{c}") for c in ("alias", "late")]
    raised += [disputed("d-goods", "03-20", "p-goods", reason="product_not_received")]
    findings = site.book(
        {
            "transactions/shop/2.csv": HEADER
            + "".join(raised + [paid(f"a-{c}", "03-19", c) for c in customers]),
            "transactions/acquirer/2.csv": HEADER + disputed("d-settled", "03-20", "theirs"),
        },
        checks=["labels_match"],
    )
    site.publish()
    assert findings["labels_match"].offenders == ["transactions/shop/2.csv, line 8: psp-late of feed shop"]
    assert known(site, "a-") == {"judged"}

    wins = [disputed(f"w-{c}", "04-10", f"p-{c}", "in", "Reversed") for c in ("won", "again", "judged")]
    later = [paid("p-late", "01-05", "late", alias="psp-late"), disputed("d2", "04-12", "p-again"), *wins]
    later += [paid(f"b-{c}", "03-21", c) for c in customers]
    findings = site.book({"transactions/shop/3.csv": HEADER + "".join(later)}, checks=["labels_match"])
    site.publish()
    assert findings["labels_match"].passed
    assert known(site, "b-") == set(customers) - {"goods"}

    run(site, "void", "d-voided", "--reason", "another account's")
    site.book({"transactions/shop/4.csv": HEADER + "".join(paid(f"c-{c}", "04-15", c) for c in customers)})
    site.publish()
    frauds = {"lost", "again", "judged", "alias", "late", "settled"}
    assert known(site, "c-") == frauds
    verdicts = "select customer_id, verdict_reason from mart_alerts where verdict = 'fraud'"
    assert dict(site.sql(verdicts)) == {c: f"chargeback d-{c}" for c in frauds} | {
        "again": "chargeback d2",
        "judged": None,
    }
    run(site, "verify")


def test_a_label_for_no_transaction_is_reported_until_it_is_corrected_or_accepted(site):
    def named(files=None):
        return site.book(files, checks=["labels_match"])["labels_match"].offenders

    labels = "transaction_id,feed,is_fraud\nearly,,true\np,shpo,true\nnever,,false\n"
    assert named({"labels/a.csv": labels, "transactions/shop/a.csv": HEADER + paid("p", "03-01", "c")}) == [
        "labels/a.csv, line 2: early",
        "labels/a.csv, line 3: p of feed shpo",
        "labels/a.csv, line 4: never",
    ]
    corrected = {"labels/b.csv": "transaction_id,feed,is_fraud\np,shop,true\n"}
    assert named(corrected | {"transactions/shop/b.csv": HEADER + paid("early", "03-01", "c")}) == [
        "labels/a.csv, line 4: never"
    ]
    run(site, "accept", "labels_match", "--reason", "from before the lake")
    assert named() == []


def test_a_chargeback_overturns_a_verdict_that_did_not_know_of_it(site):
    def verdict():
        site.book()
        site.publish()
        return site.sql("select verdict from mart_alerts")

    site.configure(policy=POLICY)
    site.book({"transactions/1.csv": HEADER + paid("p", "03-01", "c")})
    run(site, "verdict", "p", "good")
    assert verdict() == [("good",)]
    site.land({"transactions/2.csv": HEADER + disputed("d", "03-20", "p")})
    assert verdict() == [("fraud",)]
    run(site, "verdict", "p", "good")
    assert verdict() == [("good",)]
