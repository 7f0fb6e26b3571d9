"""The open records: choosing some, and seeing what holds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.errors import UsageError
from novapay_assets.lake import tables
from novapay_assets.lake.batches import now
from novapay_assets.lake.frames import Row, collect
from novapay_assets.landing import voids
from novapay_assets.payments import entries, money, reference, rules
from novapay_assets.steps.known import Known
from novapay_assets.tools.moments import Days

CLEARED_BY = {
    rules.R01: "`quarantine fix --set currency=…`, or the feed's `values` setting",
    rules.R02: "`quarantine fix --set amount=…`, or a resend",
    rules.R03: "`quarantine fix` with amount and type, or the feed's `negative_is_refund` setting",
    rules.R04: "the merchant in landing/merchants, or `quarantine fix --set merchant_name=…`",
    rules.R05: "`quarantine accept`, or `quarantine fix --set transaction_date=…`",
    rules.E01: "`quarantine fix` with what could not be read, or the feed's settings",
    rules.E02: "that day's rate in landing/fx",
    rules.E03: "`quarantine accept` to replace the booking, or `quarantine write-off` to keep it",
}
GROUP_COLUMNS = ("cause", "records", "oldest_hours", "at_stake_eur", "unpriced", "examples", "cleared_by")
MAX_SELECTED = 200_000


@dataclass(frozen=True)
class Selection:
    """Records that meet all of these. An id is a record's or a transaction's."""

    ids: Sequence[str] = ()
    rule: str | None = None
    file: str | None = None
    feed: str | None = None
    currency: str | None = None
    days: Days | None = None


def _code(rule: str) -> str:
    for code in CLEARED_BY:
        if rule.upper() in (code, code[:3], code[4:]):
            return code
    raise UsageError(f'No record is held by "{rule}". The codes are {", ".join(CLEARED_BY)}.')


def assert_feed(known: Known, feed: str | None) -> None:
    if feed:
        feeds = set(known.lake.arrow(tables.FILES, ["feed"])["feed"].drop_null().to_pylist())
        if feed not in feeds:
            raise UsageError(
                f'There is no feed "{feed}". The feeds are: {", ".join(sorted(feeds)) or "none"}.'
            )


def _narrowed(known: Known, rows: DataFrame, selection: Selection) -> DataFrame:
    assert_feed(known, selection.feed)
    if selection.file:
        ingested = [("status", "=", "ingested"), ("batch", "<=", known.batch)]
        files = known.lake.arrow(tables.FILES, voids.COLUMNS, ingested).to_pylist()
        ids = [file["file_id"] for file in voids.matching(files, selection.file)]
        if not ids:
            raise UsageError(f'No transactions file named "{selection.file}" was ingested.')
        rows = rows.where(F.substring_index("record_id", "-", 1).isin(*ids))
    if selection.ids:
        rows = rows.where(
            F.col("record_id").isin(*selection.ids) | F.col("transaction_id").isin(*selection.ids)
        )
    for name, value in (
        ("feed", selection.feed),
        ("currency", selection.currency and selection.currency.upper()),
    ):
        rows = rows.where(F.col(name) == value) if value else rows
    return rows


def held(known: Known, selection: Selection) -> DataFrame:
    """Their last events, with their values flat."""
    rows = known.open_records().select(
        *("position", "record_id", "feed", "open_rules", "entered_at", "problem", "_file", "_line", "raw"),
        "transaction.*",
    )
    if selection.rule:
        rows = rows.where(F.array_contains("open_rules", _code(selection.rule)))
    return _narrowed(known, rows, selection)


def booked(known: Known, selection: Selection) -> DataFrame:
    """The entries that stand."""
    rows = _narrowed(known, known.facts(tables.SILVER), selection)
    return entries.standing(
        rows.where(F.col("business_date").between(*selection.days)) if selection.days else rows
    )


def chosen(rows: DataFrame, selection: Selection, what: str, *columns: str) -> list[Row]:
    """The rows, in record order. Each id that was given must name exactly one."""
    named = rows.select("position", "record_id", "feed", "transaction_id", *columns)
    found = collect(named.orderBy("position").limit(MAX_SELECTED + 1))
    if len(found) > MAX_SELECTED:
        raise UsageError(
            f"That selects more than {MAX_SELECTED:,} records. Narrow it, as by --file or --feed."
        )
    meant: dict[str, list[Row]] = {id: [] for id in selection.ids}
    for row in found:
        for id in {row["record_id"], row["transaction_id"]} & meant.keys():
            meant[id].append(row)
    for id, its in meant.items():
        if not its:
            raise UsageError(
                f'No {what} has the id "{id}". `novapay trace` tells what became of a transaction.'
            )
        if len(its) > 1:
            choices = ", ".join(f"{row['record_id']} (feed {row['feed']})" for row in its[:5])
            raise UsageError(f'"{id}" names {len(its):,} records. Give a record\'s id, such as {choices}.')
    if not found:
        raise UsageError(f"That selects no {what}.")
    return found


def groups(known: Known, selection: Selection) -> list[Row]:
    """A row per cause, oldest first. The money at stake is an estimate, at each currency's newest rate."""
    newest = reference.first_of(
        known.facts(tables.FX_RATES), ["currency"], F.desc("rate_date"), F.desc("position")
    )
    codes = F.col("open_rules")
    example = (
        F.when(F.col("problem").isNotNull(), F.col("problem"))
        .when(F.array_contains(codes, rules.R01) | F.array_contains(codes, rules.E02), F.col("currency"))
        .when(F.array_contains(codes, rules.R04), F.col("merchant_id"))
        .otherwise(F.concat(F.lit("feed "), "feed"))
    )
    priced = (
        held(known, selection)
        .join(newest.select("currency", "rate", "per_eur"), "currency", "left")
        .select(
            F.array_join(codes, " + ").alias("cause"),
            example.alias("example"),
            F.abs("amount").alias("amount"),
            F.coalesce(
                F.when(F.col("currency") != "EUR", F.col("rate")),
                F.when(F.col("currency") == "EUR", F.lit(1).cast("decimal(28, 18)")),
            ).alias("applied_rate"),
            *("per_eur", "entered_at"),
        )
    )
    found = collect(
        money.with_amount_eur(priced)
        .groupBy("cause")
        .agg(
            F.count("*").alias("records"),
            F.min("entered_at").alias("since"),
            F.sum("amount_eur").alias("at_stake_eur"),
            F.count_if(F.col("amount_eur").isNull()).alias("unpriced"),
            F.slice(F.sort_array(F.collect_set("example")), 1, 3).alias("examples"),
        )
        .orderBy("since", F.desc("records"), "cause")
    )
    return [
        row
        | {
            "oldest_hours": round((now() - row["since"]) / timedelta(hours=1), 1),
            "cleared_by": "; and ".join(CLEARED_BY[code] for code in row["cause"].split(" + ")),
        }
        for row in found
    ]


def shown(known: Known, ids: Sequence[str], feed: str | None) -> list[Row]:
    """Rows of `quarantine`, open or not."""
    rows = collect(_narrowed(known, known.quarantine(), Selection(ids, feed=feed)).orderBy("position"))
    found = {row[name] for row in rows for name in ("record_id", "transaction_id")}
    for id in ids:
        if id not in found:
            raise UsageError(f'No record with the id "{id}" was ever held. Try `novapay trace`.')
    return [
        row | {"cleared_by": "; and ".join(map(CLEARED_BY.__getitem__, row["open_rules"]))} for row in rows
    ]


def voiding(known: Known, names: Sequence[str], feed: str | None) -> list[Row]:
    """The decisions that void the files named."""
    assert_feed(known, feed)
    files, ids = [file for file in known.unvoided_files() if feed in (None, file["feed"])], []
    for name in names:
        try:
            ids.append(voids.find(files, name)["file_id"])
        except voids.NoSuchFile as why:
            raise UsageError(f"{name}: {why}.") from None
    return [{"action": "void", "file": id} for id in dict.fromkeys(ids)]
