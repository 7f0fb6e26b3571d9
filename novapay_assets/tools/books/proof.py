"""The proof: received ± fixes = booked + replaced + voided + open + written off + superseded + duplicate.

Each term is read from the table that holds it, and none is worked out from the others.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from decimal import Decimal, localcontext
from zoneinfo import ZoneInfo

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.delivery.warehouse import Warehouse
from novapay_assets.lake import tables
from novapay_assets.lake.frames import Row, collect
from novapay_assets.payments import backlog, entries, quarantine
from novapay_assets.payments.reconciliation import is_priced_right
from novapay_assets.settings import Home
from novapay_assets.steps import reconciliation
from novapay_assets.steps.known import Known
from novapay_assets.steps.marts import books
from novapay_assets.tools.moments import days_of

SOURCES = ("received", "fixes")
FATES = ("booked", "replaced", "voided", "open", "written_off", "superseded", "duplicate")
TERMS = (*SOURCES, *FATES, "unexplained")
COLUMNS = ("currency", *(f"{term}_{of}" for term in TERMS for of in backlog.MEASURES), "net_eur", "explained")
NO_CURRENCY, NO_AMOUNT = "(no currency)", "(no amount)"
_UNDONE = {"replacement": "replaced", "void": "voided"}


@dataclass(frozen=True)
class Proof:
    rows: list[Row]
    # What is unexplained, in words. Empty if the proof holds.
    faults: list[str]
    # The batch up to which the published marts were held against the books; None if they were not.
    marts_at: int | None


def _dated_in(period: str | None) -> Column:
    return F.col("business_date").between(*days_of(period)) if period else F.lit(True)


def _stated(records: DataFrame, known: Known, period: str | None) -> DataFrame:
    """The records' own values. One with no date falls in the period of its arrival."""
    if period:
        first, last = days_of(period)
        start, end = (
            datetime.combine(day, time(), ZoneInfo(known.timezone)) for day in (first, last + timedelta(1))
        )
        at = F.coalesce("transaction.transaction_date", "arrived_at")
        records = records.where((at >= start) & (at < end))
    return records.withColumns({name: F.col(f"transaction.{name}") for name in ("currency", "amount")})


def _sums(rows: DataFrame, term: Column, *more: Column) -> list[Row]:
    """Totals by currency and term. `check` is a sum of hashes: it shows one row lost and another doubled."""
    account = F.coalesce(backlog.account(F.col("currency")), F.lit(NO_CURRENCY))
    line = F.concat_ws(" ", "record_id", "currency", F.abs("amount").cast("string"))
    return collect(
        rows.groupBy(
            F.when(F.col("amount").isNull(), NO_AMOUNT).otherwise(account).alias("account"),
            term.alias("term"),
        ).agg(
            F.count("*").alias("records"),
            F.sum("amount").alias("amount"),
            F.sum(F.xxhash64(line) % 2**31).alias("check"),
            *more,
        )
    )


def _held(known: Known, period: str | None) -> list[Row]:
    events = known.facts(tables.QUARANTINE_EVENTS).select(
        *("position", "batch", "entered_batch", "status", "amended", "record_id", "arrived_at"),
        F.struct(*(f"transaction.{name}" for name in ("currency", "amount", "transaction_date"))).alias(
            "transaction"
        ),
    )
    amended = events.where("amended").select("position")
    first, last = events.where(F.col("batch") == F.col("entered_batch")), quarantine.last_events(events)
    lines = (
        last.where(F.col("status") != "released")
        .unionByName(first.join(amended, "position", "left_semi").withColumn("status", F.lit("as_received")))
        .unionByName(last.join(amended, "position", "left_semi").withColumn("status", F.lit("fixes")))
    )
    return _sums(_stated(lines, known, period), F.col("status"))


def proof_rows(known: Known, period: str | None = None) -> list[Row]:
    """A row per currency, with COLUMNS. Records whose amount cannot be read are in a row of their own."""
    received = known.facts(tables.BRONZE).where(F.col("kind") == "transactions")
    booked = _sums(
        known.facts(tables.SILVER).where(_dated_in(period)),
        F.when(F.col("entry") == "reversal", F.concat(F.lit("-"), "cause")).otherwise("booked"),
        F.sum("net_eur").alias("net_eur"),
        F.count_if(~is_priced_right()).alias("mispriced"),
    )
    accounts: defaultdict[str, defaultdict[str, Decimal]] = defaultdict(lambda: defaultdict(Decimal))

    def post(line: Row, term: str, sign: int = 1, money_sign: int = 1) -> None:
        side = 1 if term in SOURCES else -1
        for name, factor in ((term, 1), ("unexplained", side)):
            accounts[line["account"]][f"{name}_records"] += factor * sign * line["records"]
            accounts[line["account"]][f"{name}_amount"] += factor * money_sign * (line["amount"] or 0)
        accounts[line["account"]]["check"] += side * sign * line["check"]

    with localcontext(prec=60):
        for line in (
            *_sums(_stated(received, known, period), F.lit("received")),
            *_held(known, period),
            *booked,
        ):
            term = line["term"] or ""
            if term == "as_received":
                post(line, "fixes", -1, -1)
            elif term.startswith("-"):
                # A reversal's amount is negative already. That of a restatement is undone by its correction.
                post(line, "booked", -1)
                if undone := _UNDONE.get(term[1:]):
                    post(line, undone, 1, -1)
            elif term in TERMS:
                post(line, term)
            for name in ("net_eur", "mispriced"):
                accounts[line["account"]][name] += line.get(name) or 0
    return [
        _row(name, accounts[name]) for name in sorted(accounts, key=lambda name: (name.startswith("("), name))
    ]


def _row(currency: str, sums: defaultdict[str, Decimal]) -> Row:
    row: Row = {"currency": currency}
    for term in TERMS:
        row[f"{term}_records"] = int(sums[f"{term}_records"])
        row[f"{term}_amount"] = None if currency == NO_AMOUNT else Decimal(f"{sums[f'{term}_amount']:.4f}")
    off = ("unexplained_records", "unexplained_amount", "check", "mispriced")
    return row | {
        "net_eur": Decimal(f"{sums['net_eur']:.2f}"),
        "explained": not any(sums[name] for name in off),
    }


def _totals(rows: DataFrame, period: str | None, count: Column) -> dict[str, tuple[int, Decimal]]:
    key = F.col("currency") if "currency" in rows.columns else F.lit("all")
    sums = (
        rows.where(_dated_in(period))
        .groupBy(key.alias("key"))
        .agg(F.sum(count).alias("count"), F.sum("net_eur").alias("net_eur"))
    )
    return {row["key"]: (row["count"], row["net_eur"]) for row in collect(sums)}


def _mart_faults(warehouse: Warehouse, published: Known, period: str | None) -> list[str]:
    faults = []
    due = _totals(published.facts(tables.SILVER), period, entries.sign())
    overall = {"all": tuple(map(sum, zip(*due.values(), strict=True)))} if due else {}
    for definition, count, expected in (
        (books.TRANSACTIONS, entries.sign(), due),
        (books.DAILY_TOTALS, F.col("transactions"), due),
        (books.MERCHANTS, F.col("transactions"), overall),
    ):
        found = _totals(warehouse.read(definition.mart), period, count)
        for key in sorted({*found, *expected}, key=str):
            if found.get(key) != expected.get(key):
                has, should = ("{} for {} EUR".format(*each.get(key, (0, 0))) for each in (found, expected))
                faults.append(f"{definition.mart.name}, {key}: {has}, where the books have {should}")
    return faults


def prove(home: Home, known: Known, period: str | None = None) -> Proof:
    """From the files to the marts. Those in BigQuery are read back by their own check."""
    rows = proof_rows(known, period)
    if all(row["explained"] for row in rows):
        found = reconciliation.Faults()
        found.add(reconciliation.file_faults(known))
    else:
        found = reconciliation.all_faults(known)
    faults = [
        f"{row['currency']}: "
        + (
            f"off by {row['unexplained_records']:,} in records, {row['unexplained_amount'] or 0:,} in amount"
            if row["unexplained_records"] or row["unexplained_amount"]
            else "the totals agree, but not record by record"
        )
        for row in rows
        if not row["explained"]
    ] + found.examples
    warehouse = Warehouse(home.warehouse, known.lake)
    if home.settings.bigquery.project or not 0 < warehouse.cursor() <= known.batch:
        return Proof(rows, faults, None)
    published = Known(known.journal, warehouse.cursor())
    return Proof(rows, faults + _mart_faults(warehouse, published, period), published.batch)
