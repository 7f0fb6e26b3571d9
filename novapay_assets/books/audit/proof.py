"""The proof: received ± fixes = booked + replaced + voided + open + written off + superseded + duplicate.

Each term is read from the table that holds it, and none is worked out from the others. It holds for the
records, their amounts and their fees. A fee counts under its settled currency.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal, localcontext
from zoneinfo import ZoneInfo

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import defaults
from novapay_assets.books.audit import outcomes, reconciliation
from novapay_assets.books.audit.outcomes import OUTCOMES, posted
from novapay_assets.books.audit.unaccounted import is_priced_right
from novapay_assets.books.periods.days import ALL_DAYS, Days
from novapay_assets.books.quarantine import events as quarantine
from novapay_assets.books.quarantine.events import MEASURES, currency_account
from novapay_assets.books.tables import QUARANTINE_EVENTS, SILVER
from novapay_assets.books.views import open_records_at
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.engine.frames import Row, collect, look_up, union
from novapay_assets.lake.snapshot import Snapshot

SOURCES = ("received", "fixes")
TERMS = (*SOURCES, *OUTCOMES, "unexplained")
COLUMNS = (
    "currency",
    *(f"{term}_{of}" for term in TERMS for of in MEASURES),
    "net_eur",
    "explained",
    *(f"{term}_fees" for term in TERMS),
    "fee_eur",
)
NO_CURRENCY, NO_AMOUNT = "(no currency)", "(no amount)"
_MONEY = ("currency", "amount", "type", "direction", "settled_amount", "settled_currency", "provider_fee")
_STATED = ("record_id", *(f"transaction.{name}" for name in _MONEY))


@dataclass(frozen=True)
class Proof:
    rows: list[Row]
    # What is unexplained, in words. Empty if the proof holds.
    faults: list[str]
    # The batch up to which the published marts were held against the books; None if they were not.
    marts_at: int | None = None
    # The held records among them whose date cannot be read.
    undated: int = 0


def _is_in(snapshot: Snapshot, days: Days, at: Column) -> Column:
    # Two moments are quicker than each record's date in the business time zone.
    zone, within = ZoneInfo(snapshot.timezone), F.lit(True)
    if days.first > date.min:
        within &= at >= datetime.combine(days.first, time.min, zone)
    return within & (at <= datetime.combine(days.last, time.max, zone)) if days.last < date.max else within


def may_be_in(snapshot: Snapshot, days: Days) -> Column:
    """Whether a record is dated in these days; or has no date that can be read, and came after they began."""
    at = F.col("transaction.transaction_date")
    came_after = _is_in(snapshot, Days(first=days.first), F.col("arrived_at"))
    return F.when(at.isNull(), came_after).otherwise(_is_in(snapshot, days, at))


def _undated(snapshot: Snapshot, days: Days) -> DataFrame:
    """The held records that may belong to the period. They are in its proof until someone has dated them."""
    is_undated = F.col("transaction.transaction_date").isNull()
    return open_records_at(snapshot).where(is_undated & may_be_in(snapshot, days)).select("position")


def _with_period(snapshot: Snapshot, records: DataFrame, days: Days, undated: DataFrame | None) -> DataFrame:
    """Adds `in_period`. Any other record with no date counts at its arrival."""
    at = F.col("transaction.transaction_date")
    in_period = _is_in(snapshot, days, F.coalesce(at, "arrived_at"))
    if undated:
        records = look_up(records, undated.withColumn("is_undated", F.lit(True)), "position")
        in_period |= at.isNull() & F.col("is_undated").isNotNull()
    return records.withColumn("in_period", in_period)


def _held(events: DataFrame) -> DataFrame:
    """The fates outside the books, and the fixes: a record's last values, less its first."""
    events = events.select("position", "batch", "entered_batch", "status", "amended", "in_period", *_STATED)
    amended = events.join(events.where("amended").select("position"), "position", "left_semi")
    first = outcomes.negated(amended.where(F.col("batch") == F.col("entered_batch")))
    postings = (
        outcomes.kept_out(events),
        posted(quarantine.last_events(amended), "fixes"),
        posted(first, "fixes", -1),
    )
    return union(postings).where("in_period")


def _sums(postings: DataFrame, **more: Column) -> list[Row]:
    """Totals by account and term. `check` is a sum of hashes: it shows one row lost and another doubled."""
    money = defaults.filled(F.col)
    amounts = (F.abs(each) for each in (F.col("amount"), money["settled_amount"], money["provider_fee"]))
    digest = (
        F.xxhash64("record_id", "currency", money["direction"], money["settled_currency"], *amounts) % 2**31
    )
    measures = {name: F.col(name) for name in MEASURES} | {"fees": F.col("provider_fee")}
    measures |= {"check": digest * F.col("records")} | more
    # Naming the account takes a regular expression, so the records are summed first.
    by_currency = postings.groupBy(
        "currency",
        money["settled_currency"].alias("settled_in"),
        F.col("amount").isNull().alias("is_blank"),
        "term",
    ).agg(*(F.sum(value).alias(name) for name, value in measures.items()))
    own, settled = (
        F.coalesce(currency_account(F.col(name)), F.lit(NO_CURRENCY)) for name in ("currency", "settled_in")
    )
    account = F.when(F.col("is_blank"), NO_AMOUNT).otherwise(own)
    return collect(
        by_currency.groupBy(account.alias("account"), settled.alias("fee_account"), "term").agg(
            *(F.sum(name).alias(name) for name in measures)
        )
    )


def _rows(snapshot: Snapshot, days: Days, undated: DataFrame | None) -> list[Row]:
    """A row per currency, with COLUMNS. Records whose amount cannot be read are in a row of their own."""
    received = snapshot.upto(BRONZE).where(F.col("kind") == "transactions")
    bronze = _with_period(snapshot, received, days, undated).where("in_period")
    silver = snapshot.upto(SILVER).where(days.include())
    lines = (
        *_sums(posted(bronze.select(*_STATED), "received")),
        *_sums(_held(_with_period(snapshot, snapshot.upto(QUARANTINE_EVENTS), days, undated))),
        *_sums(
            outcomes.booked(silver),
            net_eur=F.col("net_eur"),
            fee_eur=F.col("fee_eur"),
            mispriced=(~is_priced_right()).cast("int"),
        ),
        *_sums(outcomes.undone(silver)),
    )
    accounts: defaultdict[str, defaultdict[str, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
    with localcontext(prec=60):
        # A damaged status is no term, and leaves its record unexplained.
        for line in (line for line in lines if line["term"] in (*SOURCES, *OUTCOMES)):
            sums, side = accounts[line["account"]], 1 if line["term"] in SOURCES else -1
            for of in MEASURES:
                sums[f"{line['term']}_{of}"] += line[of] or 0
                sums[f"unexplained_{of}"] += side * (line[of] or 0)
            if fees := line["fees"]:
                accounts[line["fee_account"]][f"{line['term']}_fees"] += fees
                accounts[line["fee_account"]]["unexplained_fees"] += side * fees
            sums["check"] += side * line["check"]
            for name in ("net_eur", "fee_eur", "mispriced"):
                sums[name] += line.get(name) or 0
    in_order = sorted(accounts, key=lambda name: (name.startswith("("), name))
    return [_row(name, accounts[name]) for name in in_order]


def _row(currency: str, sums: defaultdict[str, Decimal]) -> Row:
    row: Row = {"currency": currency}
    for term in TERMS:
        row[f"{term}_records"] = int(sums[f"{term}_records"])
        row[f"{term}_amount"] = None if currency == NO_AMOUNT else Decimal(f"{sums[f'{term}_amount']:.4f}")
        row[f"{term}_fees"] = Decimal(f"{sums[f'{term}_fees']:.4f}")
    off = ("unexplained_records", "unexplained_amount", "unexplained_fees", "check", "mispriced")
    return row | {
        **{name: Decimal(f"{sums[name]:.2f}") for name in ("net_eur", "fee_eur")},
        "explained": not any(sums[name] for name in off),
    }


def _unexplained(row: Row) -> str:
    records, amount = row["unexplained_records"], row["unexplained_amount"] or 0
    if records or amount:
        return f"{row['currency']}: off by {records:,} in records, {amount:,} in amount"
    if fees := row["unexplained_fees"]:
        return f"{row['currency']}: off by {fees:,} in fees"
    return f"{row['currency']}: the totals agree, but not record by record"


def prove_books(snapshot: Snapshot, days: Days = ALL_DAYS) -> Proof:
    """From the files to the books."""
    undated = _undated(snapshot, days)
    count = 0 if days == ALL_DAYS else undated.count()
    rows = _rows(snapshot, days, undated if count else None)
    if faults := [_unexplained(row) for row in rows if not row["explained"]]:
        found = reconciliation.all_faults(snapshot)
    else:
        found = reconciliation.Faults()
        found.add(reconciliation.file_faults(snapshot))
    return Proof(rows, faults + found.examples, undated=count)
