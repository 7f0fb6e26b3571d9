"""One transaction's story: its records, the rules that held them, the decisions, the entries, the score."""

from collections.abc import Iterator, Mapping

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.tables import DECISIONS, QUARANTINE_EVENTS, SILVER
from novapay_assets.decimals import trimmed
from novapay_assets.errors import UsageError
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.ingestion.values.transaction_types import TYPES
from novapay_assets.lake.engine.frames import Row, collect
from novapay_assets.lake.schema import Table, batch_of
from novapay_assets.lake.snapshot import Snapshot

COLUMNS = ("batch", "at", "feed", "transaction_id", "record_id", "event", "detail", "net_eur", "fee_eur")
MAX_RECORDS = 500
_MOST_FOLLOWED = 4
_NAMES = ("transaction_id", "original_transaction_id", "merchant_reference", "payout_id", "type")
# What comes of a payment, and so counts in what it earned.
_FOLLOWING = ("settled as", "its refund", "its chargeback", "its fee")
# Within a batch, the order in which things happen.
_DECISION, _OLD_RECORD, _NEW_RECORD = range(3)


def _of_records(snapshot: Snapshot, table: Table, positions: set[int], *columns: str) -> list[Row]:
    if not positions:
        return []
    position = F.col("position")
    rows = snapshot.upto(table, after=batch_of(min(positions)) - 1)
    found = rows.where(position.between(min(positions), max(positions)) & position.isin(*positions))
    return collect(found.select(*columns) if columns else found)


def _sightings(snapshot: Snapshot) -> DataFrame:
    booked = snapshot.upto(SILVER).select("position", "record_id", "feed", *_NAMES)
    held = snapshot.upto(QUARANTINE_EVENTS).select(
        "position", "record_id", "feed", *(f"transaction.{name}" for name in _NAMES)
    )
    return booked.unionByName(held)


def _latest(sightings: DataFrame, where: Column) -> list[Row]:
    return collect(sightings.where(where).distinct().orderBy(F.desc("position")).limit(MAX_RECORDS))


def _own(sightings: DataFrame, id: str, feed: str | None) -> list[Row]:
    """By a transaction's id, or else a record's; or else by what a provider calls a payment or a payout."""
    sightings, kind = sightings.where(F.col("feed") == feed) if feed else sightings, F.col("type")
    if own := _latest(sightings, F.col("transaction_id") == id):
        return own
    if own := _latest(sightings, F.col("record_id") == id):
        is_same = (F.col("feed") == own[0]["feed"]) & (F.col("transaction_id") == own[0]["transaction_id"])
        return own + _latest(sightings, is_same)
    is_called = (F.col("original_transaction_id") == id) | (F.col("merchant_reference") == id)
    if own := _latest(
        sightings, ((kind == "payment") & is_called) | ((kind == "payout") & (F.col("payout_id") == id))
    ):
        return own
    raise UsageError(f'No transaction or record has the id "{id}"{f" in feed {feed}" if feed else ""}.')


def _is_payout_of(row: Row) -> Column:
    is_named = F.coalesce("payout_id", "transaction_id") == row["payout_id"]
    return (F.col("feed") == row["feed"]) & (F.col("type") == "payout") & is_named


def _ties(row: Row, shops: Mapping[str, str]) -> Iterator[tuple[Column, Column]]:
    """Each way in which another record bears on this one: its condition, and what it is then called."""
    feed, kind, id, named = (
        F.col(name) for name in ("feed", "type", "transaction_id", "original_transaction_id")
    )
    its, is_near, original = (
        F.concat(F.lit("its "), kind),
        feed == row["feed"],
        row["original_transaction_id"],
    )
    yield is_near & (named == row["transaction_id"]), its
    yield is_near & (id == original), F.lit("its original")
    # Some providers give one reference to a payment and to all that follows it.
    is_payment = row["type"] == "payment"
    yield (
        is_near & (named == original) & ((kind == "payment") != is_payment),
        its if is_payment else F.lit("its original"),
    )
    yield _is_payout_of(row), its
    for provider, shop in shops.items():
        if row["feed"] == shop:
            called = F.when(kind == row["type"], "settled as").otherwise(its)
            yield (feed == provider) & (F.col("merchant_reference") == row["transaction_id"]), called
        elif row["feed"] == provider:
            yield (feed == shop) & (id == row["merchant_reference"]), F.lit("in the shop")


def _find(snapshot: Snapshot, id: str, feed: str | None) -> tuple[set[int], dict[int, str]]:
    """The positions of the transaction's own records; and of those that bear on it, each with its tie."""
    sightings = _sightings(snapshot)
    own = _own(sightings, id, feed)
    kinds = {tuple(row[name] for name in ("feed", *_NAMES)): row for row in own}
    ties = [tie for row in list(kinds.values())[:_MOST_FOLLOWED] for tie in _ties(row, snapshot.shops)]
    called = sightings.withColumn("called", F.coalesce(*(F.when(*tie) for tie in ties)))
    positions = {row["position"] for row in own}
    related = _latest(called, F.col("called").isNotNull())
    # A shop's sale is paid out with the provider's row of it.
    for row in [row for row in related if row["called"] == "settled as" and row["payout_id"]][
        :_MOST_FOLLOWED
    ]:
        related += _latest(sightings.withColumn("called", F.lit("its payout")), _is_payout_of(row))
    return positions, {row["position"]: row["called"] for row in related if row["position"] not in positions}


def _entry(row: Row) -> str:
    kind = TYPES.get(row["type"])
    way = "" if kind and kind.is_trade and kind.direction == row["direction"] else f" {row['direction']}"
    text = "{status} {type}{} of {} {currency} on {business_date}".format(way, trimmed(row["amount"]), **row)
    if row["rate_date"]:
        quote = f"÷ {trimmed(row['per_eur'])}" if row["per_eur"] else f"× {trimmed(row['applied_rate'])}"
        text += f", {quote} (rate of {row['rate_date']}) = {row['amount_eur']} EUR"
    account = row["settled_currency"]
    if (account, row["settled_amount"]) != (row["currency"], row["amount"]):
        text += f"; settled as {trimmed(row['settled_amount'])} {account}"
        text += f", a difference of {row['fx_difference_eur']:+} EUR"
    if row["provider_fee"]:
        text += f"; fee {trimmed(row['provider_fee'])} {account}"
    if row["balance_change"] and (row["provider_fee"] or account != row["currency"]):
        text += f"; the balance moves by {trimmed(row['balance_change'])} {account}"
    if row["counts_in"] == "balance":
        text += "; the sale counts in the shop's feed"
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

    def tell(row: Row, event: str, detail: str, is_entry: bool = False) -> None:
        is_new = batch_of(row["position"]) == row["batch"]
        turn = _DECISION if event == "decision" else _NEW_RECORD if is_new else _OLD_RECORD
        line = {name: row[name] for name in ("batch", "feed", "record_id")} | {
            "at": snapshot.commit_log.batch(row["batch"]).started_at,
            "transaction_id": row.get("transaction_id") or ids.get(row["position"]),
            **{"event": event, "detail": detail},
            **{name: row[name] if is_entry else None for name in ("net_eur", "fee_eur")},
        }
        story.append(((row["batch"], turn, row["position"], len(story)), line))

    for row in records:
        tell(row, "received", f"{row['_file']}, line {row['_line']}: {row['raw']}")
    for row, event, detail in _events(events):
        tell(row, event, detail)
    for row in sorted(entries, key=lambda row: (row["revision"], row["entry"] == "reversal")):
        tell(row, row["entry"], _entry(row), is_entry=True)
    for row in _of_records(snapshot, SILVER, set(related)):
        detail = f"{row['transaction_id']}: {row['entry']}, {_entry(row)}"
        tell(row, tie := related[row["position"]], detail, is_entry=tie in _FOLLOWING)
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
