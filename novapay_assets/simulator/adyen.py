"""The shop's sales as Adyen's settlement details report has them: a batch for each day."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache

from novapay_assets.simulator import reference, shop
from novapay_assets.simulator.reports import Payout, Report, as_table, cents, clock, code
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
# A method's fee is either one commission, or set out in its three parts.
_SHARES = {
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
    """What happened on a day. The batch closes on the next morning, with a payout of all that it holds."""
    sales = shop.sales(world, day).to_pylist()
    events = [*(_settled(sale, day) for sale in sales), *_disputes(world, day)]
    paid_on = day + timedelta(1)
    closed_at = world.bounds(paid_on)[0] + 6 * 3600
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
        "Creation Date": f"{clock(second):%Y-%m-%d %H:%M:%S}",
        "TimeZone": clock(second).tzname(),
        "Type": kind,
        "Modification Reference": modification,
        "Net Currency": "EUR",
        "Net Debit (NC)" if net < 0 else "Net Credit (NC)": abs(net),
    }


def _settled(sale: Sale, day: date) -> tuple[Row, Decimal]:
    kind = "Refunded" if sale["type"] == "refund" else "Settled"
    return _event(kind, sale, day, datetime.fromisoformat(sale["transaction_date"]).timestamp())


def _disputes(world: World, day: date) -> Iterator[tuple[Row, Decimal]]:
    """Real disputes take weeks. These take hours, so that a home has the payment of each chargeback."""
    late_evening = world.bounds(day)[1] - 1800
    if day.toordinal() % 2 == 0:
        yield _event("Chargeback", _disputed_on(world, day), day, late_evening)
    # Every other dispute is won, the next day.
    if day.toordinal() % 4 == 1:
        yield _event("ChargebackReversed", _disputed_on(world, day - timedelta(1)), day, late_evening)


def _disputed_on(world: World, day: date) -> Sale:
    sales: list[Sale] = shop.sales(world, day).to_pylist()
    refunded = {sale["original_transaction_id"] for sale in sales}
    return next(sale for sale in sales if sale["transaction_id"] not in refunded)


def _event(kind: str, sale: Sale, day: date, second: float) -> tuple[Row, Decimal]:
    """A row about one of the shop's payments, and its net."""
    payment = sale["original_transaction_id"] or sale["transaction_id"]
    psp_reference = code(payment, 16)
    method = _METHODS[ord(psp_reference[0]) % len(_METHODS)]
    goes_out, rate = kind in ("Refunded", "Chargeback"), _rate(sale["currency"], day)
    eur = cents(Decimal(sale["amount"]) * rate)
    fees = _fees(kind, method, eur)
    net = (-eur if goes_out else eur) - sum(fees.values())
    # A reversal repeats the reference of its chargeback.
    modification = code(f"{kind.removesuffix('Reversed')} {sale['transaction_id']}", 16)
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
    """Euros for one unit: a little fewer than the day's quote gives."""
    if currency == "EUR":
        return Decimal(1)
    return Decimal(f"{(1 - _CONVERSION_MARGIN) / reference.per_eur(currency, day):.6f}")


def _fees(kind: str, method: str, eur: Decimal) -> dict[str, Decimal]:
    if kind != "Settled":
        return {"Commission (NC)": _CHARGEBACK_FEE} if kind == "Chargeback" else {}
    return {name: cents(eur * Decimal(share)) for name, share in _SHARES[method].items()}
