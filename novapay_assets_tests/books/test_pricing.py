"""An entry's effects, against Python's Decimal."""

from decimal import ROUND_HALF_UP, Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from novapay_assets.books import entries
from novapay_assets.books.audit.unaccounted import is_priced_right
from novapay_assets.lake.engine.frames import collect
from novapay_assets_tests.books.judging import RATES, judge
from novapay_assets_tests.frames import record

SHOPS = {"provider": "shop"}
EFFECTS = ("net_eur", "fee_eur", "fx_difference_eur", "balance_change")
amounts, currencies = st.decimals(0, 10**9, places=2), st.sampled_from(("EUR", "USD"))
rows = st.fixed_dictionaries(
    {
        "feed": st.sampled_from(("alone", "shop", "provider")),
        "type": st.sampled_from(("payment", "refund", "chargeback", "fee", "payout", "other")),
        "status": st.sampled_from(("approved", "approved", "declined")),
        "direction": st.sampled_from((None, "in", "out")),
        "amount": amounts.map(str),
        "currency": currencies,
        "settled": st.none() | st.tuples(amounts, currencies),
        "provider_fee": st.none() | st.decimals(-50, 50, places=2),
    }
)


def euros(amount, currency):
    return (amount * Decimal(RATES.get(currency, 1))).quantize(Decimal("0.01"), ROUND_HALF_UP)


def by_hand(feed, type, status, direction, amount, currency, settled, provider_fee):
    comes_in = direction == "in" if direction else type == "payment"
    way = 0 if status == "declined" else 1 if comes_in else -1
    (got, account), fee = settled or (Decimal(amount), currency), provider_fee or 0
    moved = way * euros(Decimal(amount), currency)
    is_sale = type == "chargeback" or (type in ("payment", "refund") and feed != "provider")
    return (
        moved if is_sale else 0,
        euros(fee, account) - (moved if type == "fee" else 0),
        0 if feed == "shop" else way * euros(got, account) - moved,
        0 if feed == "shop" else way * got - fee,
    )


def as_record(id, settled, **values):
    amount, currency = settled or (None, None)
    return record(id, settled_amount=amount, settled_currency=currency, **values)


@given(st.lists(rows, min_size=150, max_size=150))
@settings(max_examples=2)
def test_every_effect_is_right_to_the_cent_and_reconciliation_agrees(spark, stated):
    judged = judge(spark, [as_record(f"t{n}", **row) for n, row in enumerate(stated)])
    booked = entries.bookings(spark.createDataFrame(judged.toArrow(), judged.schema), SHOPS)
    found = collect(booked.orderBy("position").select(*EFFECTS, is_priced_right().alias("is_right")))
    assert [tuple(row.values()) for row in found] == [(*by_hand(**row), True) for row in stated]
