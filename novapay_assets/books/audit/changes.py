"""Why a total moved: from what was known at one batch to what is known at another, by cause."""

from decimal import Decimal

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import entries
from novapay_assets.books.periods.posting_periods import business_month
from novapay_assets.books.quarantine.selection import Selection
from novapay_assets.books.tables import DECISIONS, SILVER
from novapay_assets.books.views import closes_at
from novapay_assets.errors import UsageError
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.engine.frames import Row, collect, file_id_of, one
from novapay_assets.lake.schema import Table
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.tables import FILES
from novapay_assets.reference.tables import FX_RATES, MERCHANTS

# Silver's causes, as a bridge names and orders them.
CAUSES = {
    "file": "new file",
    "late": "late file",
    "rate": "release by rate",
    "merchant": "release by merchant",
    "settings": "release by settings",
    "freed": "release by void",
    "accept": "accept",
    "fix": "fix",
    "replacement": "replacement",
    "reinstatement": "reinstatement",
    "restatement": "restatement",
    "settles": "counted in the shop",
    "void": "void",
}
_QUOTE, _SETTLED_QUOTE = ("currency", "rate_date"), ("settled_currency", "settled_rate_date")
SOURCE = ("cause", "batch", "source", "decided_by", "reason")
SUMS = ("transactions", "net_eur", "fee_eur")


def _sums() -> tuple[Column, ...]:
    return F.sum(entries.transactions()).alias("transactions"), *(
        F.sum(name).alias(name) for name in SUMS[1:]
    )


def _balance(name: str, snapshot: Snapshot, total: Selection) -> Row:
    found = one(total.of(snapshot, snapshot.upto(SILVER)).agg(*_sums()))
    return {
        "cause": name,
        "batch": snapshot.batch,
        "transactions": found["transactions"] or 0,
        **{name: found[name] or Decimal("0.00") for name in SUMS[1:]},
    }


def _is_late(then: Snapshot, snapshot: Snapshot) -> Column:
    """Since a close, an entry of a closed month is late. Since another batch, one of a day that was over."""
    closes, day = closes_at(snapshot), F.col("business_date")
    if then.batch in closes.values():
        month = business_month()
        return F.coalesce(*(F.when(month == each, F.col("batch") > by) for each, by in closes.items()))
    if not then.batch:
        return F.lit(False)
    return day < then.day_of(then.commit_log.batch(then.batch).started_at)


def _sources(then: Snapshot, snapshot: Snapshot, total: Selection) -> list[Row]:
    """The movements by cause, and by the file that brought the record, rate, merchant, resend or decision."""
    cause = F.col("cause")
    named = F.when((cause == "file") & _is_late(then, snapshot), "late").otherwise(cause)
    moves = (
        total.of(snapshot, snapshot.upto(SILVER, then.batch))
        .groupBy(
            named.alias("cause"),
            "batch",
            "cause_id",
            F.when(cause == "file", F.col("_file")).alias("own_file"),
            *(F.when(cause == "rate", F.col(name)).alias(name) for name in (*_QUOTE, *_SETTLED_QUOTE)),
            F.when(cause == "merchant", F.col("merchant_id")).alias("merchant_id"),
        )
        .agg(*_sums())
    )

    def new(table: Table, *columns: str | Column) -> DataFrame:
        return snapshot.upto(table, then.batch).select(*columns)

    listings = snapshot.upto(BRONZE, then.batch).where(F.col("kind") == "merchants")
    merchants = new(MERCHANTS, "merchant_id", "batch", "position").join(
        listings.select("position", F.col("_file").alias("listing")), "position", "inner"
    )
    decisions = new(DECISIONS, F.col("decision_id").alias("cause_id"), "decided_by", "reason")
    paths = snapshot.upto(FILES).groupBy("file_id").agg(F.min_by("path", "batch").alias("path"))
    quotes = new(FX_RATES, *_QUOTE, "batch", "source")
    found = (
        moves.join(quotes, [*_QUOTE, "batch"], "left")
        .join(quotes.toDF(*_SETTLED_QUOTE, "batch", "settled_source"), [*_SETTLED_QUOTE, "batch"], "left")
        .join(merchants, ["merchant_id", "batch"], "left")
        .join(decisions, "cause_id", "left")
        .withColumn("file_id", file_id_of("cause_id"))
        .join(paths, "file_id", "left")
        .withColumn(
            "source",
            F.coalesce(
                "own_file",
                "source",
                "settled_source",
                "listing",
                "path",
                F.when(cause != "freed", "novapay.toml"),
            ),
        )
    )
    rows = collect(found.groupBy(*SOURCE).agg(*(F.sum(name).alias(name) for name in SUMS)))
    return sorted(rows, key=lambda row: (-abs(row["net_eur"]), row["batch"], row["source"] or ""))


def bridge(then: Snapshot, snapshot: Snapshot, total: Selection) -> list[Row]:
    """The opening, each cause with its `sources`, largest first, and the closing."""
    if then.batch > snapshot.batch:
        raise UsageError(
            f"The bridge would run backwards, from batch {then.batch} to batch {snapshot.batch}."
        )
    if (
        total.currency
        and snapshot.batch
        and total.currency.upper() not in snapshot.commit_log.batch(snapshot.batch).currencies
    ):
        raise UsageError(f'"{total.currency}" is no known currency.')
    sources, causes = _sources(then, snapshot, total), []
    for cause in dict.fromkeys([*CAUSES, *(row["cause"] for row in sources)]):
        name = CAUSES.get(cause, cause)
        rows: list[Row] = [row | {"cause": name} for row in sources if row["cause"] == cause]
        if rows:
            sums = {measure: sum(row[measure] for row in rows) for measure in SUMS}
            causes.append({"cause": name, "batch": None, **sums, "sources": rows})
    opening, closing = _balance("opening", then, total), _balance("closing", snapshot, total)
    return [opening | {"sources": []}, *causes, closing | {"sources": []}]
