import json

import pytest

from novapay_assets.books.checks.share import is_jump
from novapay_assets_tests.site import HEADER, payment, payments

DRIFT = ("new_fields", "vanished_fields", "quarantine_share")


def failures(site, files=None):
    findings = site.book(files, assets=("bronze", "fx_rates", "merchants", "silver"), checks=DRIFT)
    assert set(findings) == set(DRIFT)
    return {name: finding.offenders for name, finding in findings.items() if finding.offenders}


def test_a_field_that_comes_or_goes_is_told_once(site):
    first = {"transactions/acme/1.csv": f"{HEADER},wallet\n{payment('a')},phone\n"}
    assert failures(site, first) == {"new_fields": ["feed acme: wallet (from transactions/acme/1.csv)"]}

    respelled = f"{HEADER.replace('amount', 'Montant').replace('customer_id', 'Customer ID')},wallet\n"
    others = {
        "transactions/acme/2.csv": f"{respelled}{payment('b')},\n",
        "transactions/other/1.csv": payments(payment("a")),
    }
    assert failures(site, others) == {}

    assert failures(site, {"transactions/acme/3.csv": payments(payment("c"))}) == {
        "vanished_fields": ["feed acme: wallet is missing from transactions/acme/3.csv"]
    }
    assert failures(site, {"transactions/acme/4.csv": payments(payment("d"))}) == {}


def test_a_providers_own_fields_are_no_news_nor_is_a_second_layout_a_loss(site):
    def report(name, more=""):
        header = "balance_transaction_id,currency,gross,fee,net,reporting_category,description"
        return {f"transactions/stripe/{name}.csv": f"{header},{more}\n{name},eur,1,0,1,fee,,2025-03-14,x\n"}

    assert failures(site, report("a", "created,card") | report("b", "effective_at,payout_id")) == {}
    assert failures(site, report("c", "created,wallet")) == {
        "new_fields": ["feed stripe: wallet (from transactions/stripe/c.csv)"],
        "vanished_fields": ["feed stripe: card is missing from transactions/stripe/c.csv"],
    }


def test_a_key_that_only_some_records_had_is_not_missed(site):
    def lines(*records):
        usual = {"amount": 1, "currency": "EUR", "transaction_date": "2025-03-14", "merchant_name": "Shop"}
        return "\n".join(json.dumps(usual | record) for record in records)

    refund = {"transaction_id": "b", "channel": "web", "original_transaction_id": "a"}
    files = {
        "transactions/1.jsonl": lines({"transaction_id": "a", "channel": "web"}, refund),
        "transactions/2.jsonl": lines({"transaction_id": "c"}),
    }
    assert failures(site, files) == {
        "vanished_fields": ["feed default: channel is missing from transactions/2.jsonl"]
    }


def test_a_jump_in_the_quarantine_share_names_the_feed_and_the_field(site):
    def day(name, odd, count):
        return payments(*(payment(f"{name}{n}", currency=odd if n < count else "EUR") for n in range(20)))

    usual = {f"transactions/{feed}/1.csv": day("a", "EURO", 1) for feed in ("acme", "resends", "dollars")}
    assert failures(site, usual) == {}
    files = {
        "transactions/acme/2.csv": day("b", "EURO", 12),
        "transactions/resends/2.csv": day("a", "EURO", 1) + "\n",
        "transactions/dollars/2.csv": day("b", "USD", 20),
    }
    assert failures(site, files) == {
        "quarantine_share": [
            "feed acme: 12 of 20 new records held (60%, usually 5%), mostly R01_UNKNOWN_CURRENCY (currency)"
        ]
    }
    assert failures(site) == {}


@pytest.mark.parametrize(
    ("held", "records", "usual", "expected"),
    [
        pytest.param(2, 2, 0.0, False, id="two records are no trend"),
        pytest.param(3, 10, 0.0, True, id="three of ten, where there were none"),
        pytest.param(6, 200, 0.01, False, id="a small file's bad luck"),
        pytest.param(2800, 70_000, 0.01, True, id="fourfold in a large file"),
        pytest.param(1400, 70_000, 0.01, False, id="certain, but one point"),
        pytest.param(100, 100, 0.6, True, id="from most to all"),
        pytest.param(100, 100, 1.0, False, id="as bad as ever"),
    ],
)
def test_what_counts_as_a_jump(held, records, usual, expected):
    assert is_jump(held, records, usual) is expected
