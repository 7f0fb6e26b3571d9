"""One transaction's story: its records, the rules that held them, the decisions, the entries, the score."""

from collections.abc import Iterator
from decimal import Decimal

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.tables import DECISIONS, QUARANTINE_EVENTS, SILVER
from novapay_assets.decimals import trimmed
from novapay_assets.errors import UsageError
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.frames import Row, collect
from novapay_assets.lake.schema import Table, batch_of
from novapay_assets.lake.snapshot import Snapshot

COLUMNS = ("batch", "at", "feed", "transaction_id", "record_id", "event", "detail", "net_eur")
MAX_RECORDS = 500
# Within a batch, the order in which things happen.
_DECISION, _OLD_RECORD, _NEW_RECORD = range(3)


def _of_records(snapshot: Snapshot, table: Table, positions: set[int], *columns: str) -> list[Row]:
    if not positions:
        return []
    position = F.col("position")
    rows = snapshot.upto(table, after=batch_of(min(positions)) - 1)
    found = rows.where(position.between(min(positions), max(positions)) & position.isin(*positions))
    return collect(found.select(*columns) if columns else found)


def _sightings(snapshot: Snapshot, feed: str | None) -> DataFrame:
    ids = ("transaction_id", "original_transaction_id")
    booked = snapshot.upto(SILVER).select("position", "record_id", "feed", *ids)
    held = snapshot.upto(QUARANTINE_EVENTS).select(
        "position", "record_id", "feed", *(f"transaction.{name}" for name in ids)
    )
    both = booked.unionByName(held)
    return both.where(F.col("feed") == feed) if feed else both


def _find(snapshot: Snapshot, id: str, feed: str | None) -> tuple[set[int], set[int]]:
    """The positions of the transaction's own records, and of its refunds and its original."""
    sightings = _sightings(snapshot, feed)

    def named(id: str, *columns: str) -> list[Row]:
        matches = F.lit(False)
        for name in columns:
            matches |= F.col(name) == id
        return collect(sightings.where(matches).distinct().orderBy(F.desc("position")).limit(MAX_RECORDS))

    found = named(id, "transaction_id", "original_transaction_id")
    own = [row for row in found if row["transaction_id"] == id]
    if not own and (own := named(id, "record_id")) and (id := own[0]["transaction_id"]):
        found = [
            row
            for row in named(id, "transaction_id", "original_transaction_id")
            if row["feed"] == own[0]["feed"]
        ]
        own += [row for row in found if row["transaction_id"] == id]
    if not own:
        raise UsageError(f'No transaction or record has the id "{id}"{f" in feed {feed}" if feed else ""}.')
    for original in sorted({row["original_transaction_id"] for row in own} - {None})[:3]:
        found += named(original, "transaction_id")
    feeds, positions = {row["feed"] for row in own}, {row["position"] for row in own}
    return positions, {row["position"] for row in found if row["feed"] in feeds} - positions


def _entry(row: Row) -> str:
    text = "{status} {type} of {} {currency} on {business_date}".format(trimmed(row["amount"]), **row)
    if row["rate_date"]:
        quote = f"÷ {trimmed(row['per_eur'])}" if row["per_eur"] else f"× {trimmed(row['applied_rate'])}"
        text += f", {quote} (rate of {row['rate_date']}) = {row['amount_eur']} EUR"
    return text if row["cause"] == "file" else f"{text}; cause: {row['cause']}"


def _events(events: list[Row]) -> Iterator[tuple[Row, str, str]]:
    before: dict[int, Row] = {}
    for row in sorted(events, key=lambda row: row["batch"]):
        values, old = row["transaction"], before.get(row["position"])
        before[row["position"]] = values
        if row["amended"] and old:
            changes = (f"{name}: {old[name]} → {new}" for name, new in values.items() if new != old[name])
            yield row, "amended", "; ".join(changes) or "as it stood"
        if row["status"] == "open":
            why = "; ".join(filter(None, (row["problem"], row["hint"])))
            yield row, "held", ", ".join(row["open_rules"]) + (f" ({why})" if why else "")
        else:
            yield row, row["status"], f"cause: {row['cause']}" if old else ", ".join(row["rules_violated"])


def trace(snapshot: Snapshot, scores: Table, id: str, feed: str | None = None) -> list[Row]:
    """Rows with COLUMNS, in the order in which they became known. `id` is a transaction's or a record's.

    `scores` is the table of risk scores, of which the books know nothing else.
    """
    own, related = _find(snapshot, id, feed)
    # Positions are all of one batch or a few, so bronze is read only there.
    batches = {batch_of(position) for position in own}
    records = collect(
        snapshot.upto(BRONZE)
        .where(F.col("batch").isin(*batches) & F.col("position").isin(*own))
        .select(
            "batch", "position", "record_id", "feed", "_file", "_line", "raw", "transaction.transaction_id"
        )
    )
    entries, events = (
        _of_records(snapshot, SILVER, own),
        _of_records(snapshot, QUARANTINE_EVENTS, own),
    )
    ids = {row["position"]: row["transaction_id"] for row in (*records, *entries)}
    story: list[tuple[tuple[int, ...], Row]] = []

    def tell(row: Row, event: str, detail: str, net_eur: Decimal | None = None) -> None:
        is_new = batch_of(row["position"]) == row["batch"]
        turn = _DECISION if event == "decision" else _NEW_RECORD if is_new else _OLD_RECORD
        line = {name: row[name] for name in ("batch", "feed", "record_id")} | {
            "at": snapshot.commit_log.batch(row["batch"]).started_at,
            "transaction_id": row.get("transaction_id") or ids.get(row["position"]),
            **{"event": event, "detail": detail, "net_eur": net_eur},
        }
        story.append(((row["batch"], turn, row["position"], len(story)), line))

    for row in records:
        tell(row, "received", f"{row['_file']}, line {row['_line']}: {row['raw']}")
    for row, event, detail in _events(events):
        tell(row, event, detail)
    for row in sorted(entries, key=lambda row: (row["revision"], row["entry"] == "reversal")):
        tell(row, row["entry"], _entry(row), row["net_eur"])
    for row in _of_records(snapshot, SILVER, related):
        event = "its refund" if row["original_transaction_id"] in ids.values() else "its original"
        tell(row, event, f"{row['transaction_id']}: {row['entry']}, {_entry(row)}")
    scored = ("batch", "position", "record_id", "feed", "score", "level", "reasons")
    for row in _of_records(snapshot, scores, own, *scored):
        tell(
            row, "scored", f"{row['score']}, {row['level']}" + "".join(f", {each}" for each in row["reasons"])
        )

    causes = [row["cause_id"] for row in (*entries, *events) if row["cause_id"]]
    feeds = {row["feed"] for row in records}
    by_id = F.col("transaction_id").isin([each for each in ids.values() if each] or [""])
    concerns = (
        F.col("decision_id").isin(causes or [""])
        | F.col("record_id").isin([row["record_id"] for row in records])
        | (by_id & (F.col("feed").isNull() | F.col("feed").isin(*feeds)))
    )
    for row in collect(snapshot.upto(DECISIONS).where(concerns).limit(MAX_RECORDS)):
        outcome = row["outcome"] if row["applied"] else f"did not apply, as {row['outcome']}"
        made = f'{row["action"]} by {row["decided_by"]}, "{row["reason"]}"'
        tell(row, "decision", f"{made}: {outcome} ({row['_file']}, line {row['_line']})")
    return [line for _, line in sorted(story, key=lambda each: each[0])]
