"""Sums up the rows of `queue.open_alerts` by case, and ranks the cases by exposure (the money at stake)."""

from collections import Counter, defaultdict
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.formatting import counted, shortened
from novapay_assets.lake.engine.frames import Row, aggregated
from novapay_assets.lake.schema import EUROS

COLUMNS = (
    *("case_id", "customer_id", "level", "at_stake_eur", "no_rate", "transactions", "score"),
    *("first_at", "last_at", "merchants", "reasons", "transaction_ids"),
)
_ZERO_EUR = Decimal("0.00")


def _exposed(alerts: pa.Table) -> pa.ChunkedArray:
    """Returns whether each alert's amount is at stake.

    A declined attempt cost nothing, and a refund in a case that has a payment is the same money again.
    """
    is_approved = pc.not_equal(alerts["status"], "declined").fill_null(True)
    is_refund = pc.equal(alerts["type"], "refund").fill_null(False)
    has_payment = pc.is_in(alerts["case_id"], alerts["case_id"].filter(pc.and_not(is_approved, is_refund)))
    return pc.and_not(is_approved, pc.and_(is_refund, has_payment))


def at_stake(alerts: pa.Table) -> Decimal:
    """Returns the total exposure in euros, without the amounts that have no exchange rate."""
    return pc.sum(alerts["amount_eur"].filter(_exposed(alerts))).as_py() or _ZERO_EUR


def without_rate(alerts: pa.Table) -> str:
    """Returns a phrase that counts the amounts that `at_stake` leaves out, or "" if there are none."""
    left_out = alerts["amount_eur"].filter(_exposed(alerts)).null_count
    return f", and {counted(left_out, 'amount')} with no rate" if left_out else ""


def count(alerts: pa.Table) -> int:
    """Returns the number of cases."""
    return pc.count_distinct(alerts["case_id"]).as_py()


def at_level(alerts: pa.Table, level: str) -> pa.Table:
    """Returns the alerts of the cases whose highest level is `level`."""
    has_alert = pc.is_in(alerts["case_id"], alerts.filter(pc.field("level") == "alert")["case_id"])
    return alerts.filter(pc.equal(has_alert, level == "alert"))


def _summary(alerts: list[Row]) -> Row:
    """Summarises one case. `no_rate` is the money that `at_stake_eur` leaves out."""
    paid, unpriced = [each for each in alerts if each["is_exposed"]], Counter[str]()
    for each in paid:
        if each["amount_eur"] is None and each["amount"] is not None:
            unpriced[each["currency"] or "in no currency"] += each["amount"]
    return {
        "case_id": alerts[0]["case_id"],
        "customer_id": alerts[0]["customer_id"],
        "level": min(each["level"] for each in alerts),
        "at_stake_eur": sum((each["amount_eur"] or 0 for each in paid), _ZERO_EUR),
        "no_rate": [f"{amount:,.2f} {currency}" for currency, amount in unpriced.items()],
        "transactions": len(alerts),
        "score": max(each["score"] for each in alerts),
        "first_at": alerts[0]["as_at"],
        "last_at": alerts[-1]["as_at"],
        "merchants": list(dict.fromkeys(each["merchant"] for each in alerts if each["merchant"])),
        "reasons": list(dict.fromkeys(reason for each in alerts for reason in each["reasons"])),
        "transaction_ids": [each["transaction_id"] for each in alerts],
    }


def cases(alerts: pa.Table, most: int | None = None) -> list[Row]:
    """Returns a summary of each case, largest exposure first, up to `most` cases.

    An amount with no exchange rate is ranked as if it were euros, so that its case does not drop out of
    sight.
    """
    amounts = pc.coalesce(alerts["amount_eur"], alerts["amount"].cast(EUROS, safe=False))
    alerts = alerts.append_column("is_exposed", _exposed(alerts))
    exposure = pc.if_else(alerts["is_exposed"], amounts, None).fill_null(pa.scalar(_ZERO_EUR, EUROS))
    totals = aggregated(
        alerts.append_column("exposure", exposure),
        ["case_id"],
        ("exposure", "sum"),
        ("score", "max"),
        ("position", "min"),
    )
    order = [("exposure", "descending"), ("score", "descending"), ("position", "ascending")]
    first = totals.sort_by(order)["case_id"][:most].combine_chunks()
    by_case = defaultdict(list)
    for row in alerts.filter(pc.is_in(alerts["case_id"], first)).to_pylist():
        by_case[row["case_id"]].append(row)
    return [_summary(by_case[case]) for case in first.to_pylist()]


def in_brief(case: Row) -> Row:
    """Shortens a case's summary to fit a table that a person reads."""

    def first_few(names: list[str]) -> str:
        return ", ".join(map(shortened, names[:2])) + f" +{len(names) - 2}" * (len(names) > 2)

    exposure = " + ".join(
        filter(None, [f"{case['at_stake_eur']:,} EUR" * bool(case["at_stake_eur"]), *case["no_rate"]])
    )
    return {
        "at_stake": exposure or "0.00 EUR",
        "level": case["level"],
        "customer_id": case["customer_id"],
        "since": f"{case['first_at']:%Y-%m-%d %H:%M}Z",
        "transactions": first_few(case["transaction_ids"]),
        "merchants": first_few(case["merchants"]),
        "reasons": first_few(case["reasons"]),
    }
