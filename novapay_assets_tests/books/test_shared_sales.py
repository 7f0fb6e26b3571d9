"""A sale that a shop and its provider both report counts once, whichever comes first."""

import pytest

from novapay_assets_tests.commands import rows, run
from novapay_assets_tests.steps import ASSETS

COLUMNS = "transaction_id,type,amount,currency,transaction_date,merchant_name"
SHOP = {
    "transactions/shop/a.csv": f"""{COLUMNS},original_transaction_id
o1,payment,100,EUR,2025-03-14,Shop,
o2,payment,60,EUR,2025-03-14,Shop,
r1,refund,30,EUR,2025-03-15,Shop,o1
"""
}
# The provider's sale of 7 euros is from before the shop's first file, so only the provider reports it.
PROVIDER = {
    "transactions/psp/a.csv": f"""{COLUMNS},merchant_reference,provider_fee
p0,payment,7,EUR,2025-03-13,Shop,o0,
p1,payment,100,EUR,2025-03-14,Shop,o1,2
p2,payment,60,EUR,2025-03-14,Shop,o2,1
p3,refund,30,EUR,2025-03-15,Shop,o1,
"""
}
TOTALS = "select sum(net_eur), sum(fee_eur), sum(if(feed = 'psp', balance_change, 0)) from silver"
HELD = "select feed, count(*) from quarantine where status = 'open' group by 1"


@pytest.mark.parametrize(
    ("passes", "second"),
    [
        pytest.param([SHOP, PROVIDER], "psp", id="the shop first"),
        pytest.param([PROVIDER, SHOP], "shop", id="the provider first"),
        pytest.param([SHOP | PROVIDER], "shop", id="both in one batch"),
    ],
)
def test_the_second_report_is_held_until_settles_is_set(silver_site, passes, second):
    for files in passes:
        finding = silver_site.book(files, checks=["one_feed_each"])["one_feed_each"]
    assert silver_site.sql(HELD) == [(second, 3)]
    assert silver_site.sql(TOTALS)[0][0] == 137
    assert 'set settles = "shop" under [feeds.psp] (3 held)' in finding.offenders[0]

    silver_site.configure('[feeds.psp]\nsettles = "shop"')
    assert silver_site.book(assets=ASSETS, checks=["one_feed_each"])["one_feed_each"].passed
    assert silver_site.sql(HELD) == []
    assert silver_site.sql(TOTALS) == [(137, 3, 134)]
    sales = [row for row in rows(silver_site, "journal", "2025-03") if row["account"] == "sales"]
    assert sum(float(row["credit_eur"]) - float(row["debit_eur"]) for row in sales) == 167
    run(silver_site, "proof")


def test_a_shops_file_that_comes_after_the_setting_also_takes_over_its_sales(silver_site):
    silver_site.book(PROVIDER)
    silver_site.configure('[feeds.psp]\nsettles = "shop"')
    silver_site.book()
    silver_site.book(SHOP, assets=ASSETS)
    assert silver_site.sql(TOTALS) == [(137, 3, 134)]
    run(silver_site, "verify")


def test_an_empty_settles_says_that_they_are_separate_sales(silver_site):
    silver_site.book(SHOP | PROVIDER)
    silver_site.configure('[feeds.psp]\nsettles = ""')
    silver_site.book()
    assert silver_site.sql(TOTALS)[0][0] == 267


def test_an_equal_id_with_another_amount_is_another_sale(silver_site):
    silver_site.book(SHOP | {name: text.replace(",100,", ",99,") for name, text in PROVIDER.items()})
    assert silver_site.sql("select transaction_id from quarantine order by 1") == [("o2",), ("r1",)]


def converted(euros, day):
    """Returns a shop's sale of 110 dollars, which is 100 euros, and the provider's report of it in euros."""
    shop = {
        "fx/a.csv": "rate_date,currency,per_eur\n2025-03-14,USD,1.10\n",
        "transactions/shop/a.csv": f"{COLUMNS}\no1,payment,110,USD,2025-03-14,Shop\n",
    }
    report = f"{COLUMNS},merchant_reference\np1,payment,{euros},EUR,{day},Shop,o1\n"
    return shop, {"transactions/psp/a.csv": report}


@pytest.mark.parametrize(("order", "second"), [(1, "psp"), (-1, "shop")])
def test_a_sale_that_the_provider_converted_counts_once_too(silver_site, order, second):
    for files in converted("98.40", "2025-03-16")[::order]:
        silver_site.book(files)
    assert silver_site.sql(HELD) == [(second, 1)]

    silver_site.configure('[feeds.psp]\nsettles = "shop"')
    silver_site.book()
    assert silver_site.sql("select sum(net_eur) from silver") == [(100,)]


@pytest.mark.parametrize(("euros", "day"), [(110, "2025-03-14"), (100, "2025-03-22")])
def test_a_converted_amount_too_far_off_in_value_or_date_is_another_sale(silver_site, euros, day):
    shop, provider = converted(euros, day)
    silver_site.book(shop | provider)
    assert silver_site.sql("select sum(net_eur) from silver") == [(100 + euros,)]


@pytest.mark.parametrize("passes", [(SHOP, PROVIDER), (PROVIDER, SHOP)], ids=["shop first", "provider first"])
def test_a_refund_that_names_no_payment_in_the_shop_counts_once_too(silver_site, passes):
    for files in passes:
        silver_site.book({name: text.replace("Shop,o1\n", "Shop,\n") for name, text in files.items()})
    silver_site.configure('[feeds.psp]\nsettles = "shop"')
    silver_site.book()
    assert silver_site.sql(TOTALS) == [(137, 3, 134)]
