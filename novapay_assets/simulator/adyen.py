"""Simulates Adyen's settlement details report of the shop's sales, with one settlement batch a day."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache

from novapay_assets.simulator import reference, shop
from novapay_assets.simulator.reports import (
    Payout,
    Report,
    as_table,
    provider_id,
    provider_time,
    round_to_cents,
)
from novapay_assets.simulator.world import World

FEED = "adyen"
_COLUMNS = (
    *("Company Account", "Merchant Account", "Psp Reference", "Merchant Reference", "Payment Method"),
    *("Creation Date", "TimeZone", "Type", "Modification Reference"),
    *("Gross Currency", "Gross Debit (GC)", "Gross Credit (GC)", "Exchange Rate"),
    *("Net Currency", "Net Debit (NC)", "Net Credit (NC)"),
    *("Commission (NC)", "Markup (NC)", "Scheme Fees (NC)", "Interchange (NC)"),
    *("Payment Method Variant", "Modification Merchant Reference", "Batch Number"),
    *(f"Reserved{number}" for number in range(4, 11)),
)
# A payment method's fee is either a single commission, or split into three parts.
_FEE_RATES = {
    "visa": {"Markup (NC)": "0.006", "Scheme Fees (NC)": "0.0012", "Interchange (NC)": "0.003"},
    "mc": {"Markup (NC)": "0.006", "Scheme Fees (NC)": "0.0015", "Interchange (NC)": "0.002"},
    "amex": {"Commission (NC)": "0.029"},
}
_METHODS = ("visa", "mc", "visa", "mc", "visa", "amex")
_CONVERSION_MARGIN = 0.012
_PROCESSING_FEE, _CHARGEBACK_FEE = Decimal("0.11"), Decimal("7.50")
_BEFORE_FIRST_BATCH = date(1999, 12, 1)

Sale = dict[str, str]
Row = dict[str, object]


def batch(world: World, day: date) -> Report:
    """Returns the report of one day's events. The batch closes the next morning, and is paid out in full."""
    sales = shop.sales(world, day).to_pylist()
    events = [*(_settlement_event(sale, day) for sale in sales), *_disputes(world, day)]
    paid_on = day + timedelta(1)
    closed_at = world.day_bounds(paid_on)[0] + 6 * 3600
    fee = _PROCESSING_FEE * len(sales)
    amount = sum((net for _, net in events), -fee)

    account, number = f"Webshop{world.tag.upper()}", (day - _BEFORE_FIRST_BATCH).days
    transfer = f"TX{world.rng('transfer', number).integers(10**9, 10**10)}XT"
    rows = [
        *(row for row, _ in events),
        _row("Fee", closed_at, f"Transaction Fees {day}", -fee),
        _row("MerchantPayout", closed_at, f"{transfer} batch {number}, {account}", -amount),
    ]
    heading = {"Company Account": "Webshop", "Merchant Account": account, "Batch Number": number}
    table = as_table(_COLUMNS, [heading | row for row in rows])
    return Report(table, Payout(FEED, paid_on, amount, transfer))


def _row(kind: str, second: float, modification: str, net: Decimal) -> Row:
    return {
        "Creation Date": f"{provider_time(second):%Y-%m-%d %H:%M:%S}",
        "TimeZone": provider_time(second).tzname(),
        "Type": kind,
        "Modification Reference": modification,
        "Net Currency": "EUR",
        "Net Debit (NC)" if net < 0 else "Net Credit (NC)": abs(net),
    }


def _settlement_event(sale: Sale, day: date) -> tuple[Row, Decimal]:
    kind = "Refunded" if sale["type"] == "refund" else "Settled"
    return _event(kind, sale, day, datetime.fromisoformat(sale["transaction_date"]).timestamp())


def _disputes(world: World, day: date) -> Iterator[tuple[Row, Decimal]]:
    """Yields the day's chargeback or chargeback reversal, if it has one.

    Real disputes take weeks. These take hours, so that the disputed payment is always among the simulated
    days.
    """
    late_evening = world.day_bounds(day)[1] - 1800
    if day.toordinal() % 2 == 0:
        yield _event("Chargeback", _disputed_sale(world, day), day, late_evening)
    # Every second dispute is won on the following day.
    if day.toordinal() % 4 == 1:
        yield _event("ChargebackReversed", _disputed_sale(world, day - timedelta(1)), day, late_evening)


def _disputed_sale(world: World, day: date) -> Sale:
    """Returns the day's first sale that was not refunded."""
    sales: list[Sale] = shop.sales(world, day).to_pylist()
    refunded = {sale["original_transaction_id"] for sale in sales}
    return next(sale for sale in sales if sale["transaction_id"] not in refunded)


def _event(kind: str, sale: Sale, day: date, second: float) -> tuple[Row, Decimal]:
    """Returns a report row about one of the shop's payments, and the row's net amount."""
    payment = sale["original_transaction_id"] or sale["transaction_id"]
    psp_reference = provider_id(payment, 16)
    method = _METHODS[ord(psp_reference[0]) % len(_METHODS)]
    goes_out, rate = kind in ("Refunded", "Chargeback"), _rate(sale["currency"], day)
    eur = round_to_cents(Decimal(sale["amount"]) * rate)
    fees = _fees(kind, method, eur)
    net = (-eur if goes_out else eur) - sum(fees.values())
    # A reversal repeats the reference of its chargeback.
    modification = provider_id(f"{kind.removesuffix('Reversed')} {sale['transaction_id']}", 16)
    return _row(kind, second, modification, net) | {
        "Psp Reference": psp_reference,
        "Merchant Reference": payment,
        "Payment Method": method,
        "Gross Currency": sale["currency"],
        "Gross Debit (GC)" if goes_out else "Gross Credit (GC)": sale["amount"],
        "Exchange Rate": rate,
        **fees,
        "Payment Method Variant": method,
        "Modification Merchant Reference": sale["transaction_id"],
    }, net


@lru_cache(16)
def _rate(currency: str, day: date) -> Decimal:
    """Returns Adyen's rate in euros per unit, which is slightly worse than the day's quote."""
    if currency == "EUR":
        return Decimal(1)
    return Decimal(f"{(1 - _CONVERSION_MARGIN) / reference.per_eur(currency, day):.6f}")


def _fees(kind: str, method: str, eur: Decimal) -> dict[str, Decimal]:
    if kind != "Settled":
        return {"Commission (NC)": _CHARGEBACK_FEE} if kind == "Chargeback" else {}
    return {name: round_to_cents(eur * Decimal(fee_rate)) for name, fee_rate in _FEE_RATES[method].items()}
