"""What batches brought that someone should know: alerts, and refused files."""

import pyarrow.compute as pc

from novapay_assets.books.tables import QUARANTINE_EVENTS
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.frames import Row
from novapay_assets.lake.schema import batch_of
from novapay_assets.lake.store import Lake, of_batches
from novapay_assets.lake.tables import FILES
from novapay_assets.notifications.message import Message, escape
from novapay_assets.risk.tables import RISK_SCORES
from novapay_assets.words import counted

NAMED = 20


def _rest(count: int) -> list[str]:
    return [f"… and {count - NAMED:,} more."] if count > NAMED else []


def _alert_line(alert: Row, sent: Row) -> str:
    """`sent` is the transaction as it was scored."""
    amounts = [] if alert["amount_eur"] is None else [f"{alert['amount_eur']} EUR"]
    if not (amounts and sent["currency"] == "EUR"):
        amount = f"{sent['amount']:f}".removesuffix("00")
        amounts.insert(0, f"{amount} {escape(sent['currency'] or 'in no currency', 16)}")
    parts = [f"{escape(alert['transaction_id'], 80)} ({escape(alert['feed'], 40)}): {' = '.join(amounts)}"]
    if merchant := sent["merchant_name"] or alert["merchant_id"]:
        parts.append(f"at {escape(merchant, 60)}")
    if alert["customer_id"]:
        parts.append(f"customer {escape(alert['customer_id'], 60)}")
    return f"- {', '.join(parts)}, score {alert['score']}: {escape(', '.join(alert['reasons']), 300)}"


def _transactions(lake: Lake, alerts: list[Row]) -> dict[tuple[int, int], Row]:
    """By position and batch. A record that a later batch amended has its values in that batch's event."""
    found: dict[tuple[int, int], Row] = {}
    for table, is_amended in ((BRONZE, False), (QUARANTINE_EVENTS, True)):
        wanted = [
            alert["position"]
            for alert in alerts
            if (batch_of(alert["position"]) < alert["batch"]) == is_amended
        ]
        if wanted:
            rows = lake.arrow(table, ["position", "batch", "transaction"], [("position", "in", wanted)])
            found |= {(row["position"], row["batch"]): row["transaction"] for row in rows.to_pylist()}
    return found


def alert_digest(lake: Lake, after: int, upto: int) -> Message | None:
    columns = ["batch", "position", "feed", "transaction_id", "customer_id", "merchant_id"]
    alerts = lake.arrow(
        RISK_SCORES,
        [*columns, "score", "reasons", "amount_eur"],
        [*of_batches(after, upto), ("level", "=", "alert")],
    )
    if not alerts.num_rows:
        return None
    worst_first = [("score", "descending"), ("amount_eur", "descending"), ("position", "ascending")]
    top = alerts.take(pc.sort_indices(alerts, worst_first)[:NAMED]).to_pylist()
    sent, amounts = _transactions(lake, top), alerts["amount_eur"]

    stake = f"{pc.sum(amounts).as_py() or 0} EUR at stake"
    if amounts.null_count:
        stake += f", and {amounts.null_count:,} with no rate yet"
    lines = [
        *(_alert_line(alert, sent[alert["position"], alert["batch"]]) for alert in top),
        *_rest(alerts.num_rows),
        "Next: `novapay explain ID` shows why one fired. mart_alerts lists them all.",
    ]
    title = f"{counted(alerts.num_rows, 'fraud alert')}, {stake}"
    return Message("fraud", "warning", title, "\n".join(lines), pc.unique(alerts["batch"]).to_pylist())


def refusals(lake: Lake, after: int, upto: int) -> Message | None:
    """A file that is tried again under other settings, and refused again, is no news."""
    refused = [("batch", "<=", upto), ("status", "=", "refused")]
    if not lake.arrow(FILES, ["batch"], [("batch", ">", after), *refused]).num_rows:
        return None
    first: dict[tuple[str, str], Row] = {}
    rows = lake.arrow(FILES, ["batch", "path", "sha256", "reason"], refused)
    for row in rows.sort_by([("batch", "ascending"), ("path", "ascending")]).to_pylist():
        first.setdefault((row["path"], row["sha256"]), row)
    if not (new := [row for row in first.values() if row["batch"] > after]):
        return None
    lines = [
        *(f"- {escape(row['path'], 200)}: {escape(row['reason'])}" for row in new[:NAMED]),
        *_rest(len(new)),
        "None of a refused file's records is booked or scored. The other files went through.",
        "Next: `novapay feed try FILE`. Mend the file or the settings, and it is tried again; or remove it.",
    ]
    return Message("operations", "failure", f"{counted(len(new), 'file')} refused", "\n".join(lines))
