"""The journal: the postings by day, feed and account. A closed period's never changes."""

from collections.abc import Mapping
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.accounting import conversions, postings
from novapay_assets.accounting.reclassifications import handed_over
from novapay_assets.books.periods import posting_periods
from novapay_assets.books.periods.days import Days
from novapay_assets.books.tables import SILVER
from novapay_assets.books.views import closes_at
from novapay_assets.ingestion.reader.rows import each_distinct
from novapay_assets.lake.cached_aggregates import CachedAggregate
from novapay_assets.lake.engine.frames import aggregated, union
from novapay_assets.lake.schema import COUNT, DATE, EUROS, FEED, FLAG, TEXT, TOTAL, Table, column
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.settlement.tables import PAYOUT_EVENTS

JOURNAL = Table(
    "journal",
    "What is posted, by day, feed and account. Debits equal credits on each day of each feed.",
    (
        column("date", DATE, "The day of posting. What came late has the first day of the first open month."),
        FEED,
        column("account", TEXT, "Its number in `[accounts]`, or else its name."),
        column("debit_eur", EUROS, "The debit, or 0."),
        column("credit_eur", EUROS, "The credit, or 0."),
        column("text", TEXT, "The account's name and the feed; and whether late entries are in it."),
    ),
)
_WHEN = ("business_date", "last_close")
_KEY = {
    "business_date": DATE,
    "last_close": COUNT,
    "feed": TEXT,
    "account": TEXT,
    "held_in": TEXT,
    "draws": FLAG,
}
_SUMS = CachedAggregate("postings", pa.schema({**_KEY, "eur": EUROS, "held": TOTAL}))
_LINE = ["date", "feed", "account"]
DETAIL = (*_LINE, "debit_eur", "credit_eur", "business_date", "transaction_id", "record_id", "source")


def _sources(
    snapshot: Snapshot, after: int, closes: posting_periods.Closes
) -> tuple[DataFrame, DataFrame | None, DataFrame | None]:
    """The entries, those that are handed over, and the payouts' events, each with the columns of `_WHEN`."""
    last_close = posting_periods.last_close(closes)
    entries = postings.measured(snapshot.upto(SILVER, after)).withColumn("last_close", last_close)
    if handed := handed_over(snapshot, after):
        handed = handed.withColumn("last_close", last_close)
    arrived = [("batch", ">", after), ("status", "=", "arrived")]
    if not snapshot.lake.arrow(PAYOUT_EVENTS, ["batch"], arrived):
        return entries, handed, None
    when = {"last_close": last_close, "business_date": F.col("bank_date")}
    return entries, handed, snapshot.upto(PAYOUT_EVENTS, after).withColumns(when)


def _alike(entries: DataFrame) -> DataFrame:
    return entries.groupBy(*_WHEN, *postings.ALIKE).agg(*(F.sum(n).alias(n) for n in postings.MEASURES))


def _sums_at(snapshot: Snapshot, closes: posting_periods.Closes, keep: bool) -> pa.Table:
    sums, after = _SUMS.recall(snapshot)
    if after < snapshot.batch:
        entries, handed, events = _sources(snapshot, after, closes)
        kept = (*_WHEN, "feed")
        parts = [postings.of_entries(_alike(entries), kept)]
        if handed:
            parts.append(postings.of_handovers(_alike(handed), kept))
        if events:
            parts.append(postings.of_arrivals(events, kept))
        new = (part.select(_SUMS.schema.names).toArrow().cast(_SUMS.schema) for part in parts)
        both = pa.concat_tables([sums, *new])
        sums = aggregated(both, list(_KEY), ("eur", "sum"), ("held", "sum")).cast(_SUMS.schema)
        if keep:
            _SUMS.keep(snapshot, sums)
    return sums


def _dates(sums: pa.Table, closes: posting_periods.Closes) -> pa.Table:
    """The `date` of posting for each value of `_WHEN`."""
    whens = sums.group_by(_WHEN).aggregate([])
    days = [
        posting_periods.posted_on(row["business_date"], row["last_close"], closes)
        for row in whens.to_pylist()
    ]
    return whens.append_column("date", pa.array(days, DATE))


def _differences(dated: pa.Table, closes: posting_periods.Closes) -> pa.Table:
    foreign = dated.filter(pc.field("account").isin(conversions.HOLDING) & (pc.field("held_in") != "EUR"))
    schema = pa.schema({"date": DATE, "feed": TEXT, "account": TEXT, "eur": EUROS, "held_in": TEXT})
    return pa.Table.from_pylist(list(conversions.differences(foreign.to_pylist(), closes)), schema)


def posted_at(snapshot: Snapshot, *, keep: bool = False) -> pa.Table:
    """`date`, `feed`, `account`, `held_in`, `eur` and `is_late`. `keep` spares the next call the past."""
    closes = closes_at(snapshot)
    sums = _sums_at(snapshot, closes, keep)
    dated = sums.join(_dates(sums, closes), list(_WHEN))
    gains = _differences(dated, closes)
    parts = (
        (dated, pc.not_equal(dated["date"], dated["business_date"])),
        (gains, pa.repeat(False, len(gains))),
    )
    return pa.concat_tables(
        rows.select([*_LINE, "held_in", "eur"]).append_column("is_late", late) for rows, late in parts
    )


def within(rows: pa.Table, days: Days) -> pa.Table:
    return rows.filter((pc.field("date") >= days.first) & (pc.field("date") <= days.last))


def _charted(accounts: pa.ChunkedArray, chart: Mapping[str, str]) -> pa.Array:
    return each_distinct(accounts.combine_chunks(), lambda name: chart.get(name, name), TEXT)


def _sides(euros: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
    euros, zero = euros.cast(EUROS), pa.scalar(Decimal(0), EUROS)
    return {
        "debit_eur": pc.max_element_wise(euros, zero),
        "credit_eur": pc.max_element_wise(pc.negate(euros), zero),
    }


def journal(posted: pa.Table, chart: Mapping[str, str]) -> pa.Table:
    """Rows of JOURNAL. Accounts that share a number share a line."""
    names: dict[str, list[str]] = {}
    for name, number in chart.items():
        names.setdefault(number, []).append(name)
    charted = posted.drop_columns("account").append_column("account", _charted(posted["account"], chart))
    lines = aggregated(charted, _LINE, ("eur", "sum"), ("is_late", "any")).filter(
        pc.field("eur") != Decimal(0)
    )
    lines = lines.sort_by([(name, "ascending") for name in _LINE])
    name = _charted(lines["account"], {number: " and ".join(its) for number, its in names.items()})
    late = pc.if_else(lines["is_late"], ", with late entries", "")
    text = pc.binary_join_element_wise(name, " of ", lines["feed"], late, "")
    return pa.table({**{name: lines[name] for name in _LINE}, **_sides(lines["eur"]), "text": text})


def detail(snapshot: Snapshot, days: Days, chart: Mapping[str, str], feed: str | None) -> pa.Table:
    """What the journal's lines add up: a row of DETAIL for each entry and account."""
    closes, lake = closes_at(snapshot), snapshot.lake
    sums = _sums_at(snapshot, closes, keep=False)
    dates = _dates(sums, closes)
    wanted, (entries, handed, events) = within(dates, days), _sources(snapshot, 0, closes)
    span = pc.min_max(wanted["business_date"]).as_py()
    kept = (*_WHEN, "feed", "transaction_id", "record_id", "source")
    entry = F.concat("entry", F.lit(": "), "_file", F.lit(", line "), F.col("_line").cast("string"))
    parts = [postings.of_entries(entries.withColumn("source", entry), kept)]
    if handed:
        moved = F.concat(F.lit("moved by settles, "), entry)
        parts.append(postings.of_handovers(handed.withColumn("source", moved), kept))
    if events:
        what = F.when(F.col("sign") > 0, "arrival").otherwise("arrival undone")
        arrival = F.concat(what, F.lit(": bank line "), "bank_record_id")
        parts.append(postings.of_arrivals(events.withColumn("source", arrival), kept))
    is_near = F.col("business_date").between(span["min"] or days.last, span["max"] or days.last)
    is_wanted = is_near & (F.col("eur") != 0) & (F.col("feed") == feed if feed else F.lit(True))
    found = lake.frame(wanted).join(union(part.where(is_wanted) for part in parts), list(_WHEN), "inner")
    rows = found.select(*_LINE, "eur", *DETAIL[5:]).toArrow()

    gains = within(_differences(sums.join(dates, list(_WHEN)), closes), days)
    gains = gains.filter(pc.field("feed") == feed) if feed else gains
    source = pc.binary_join_element_wise("conversion: ", gains["held_in"], " went out at another rate", "")
    rows = pa.concat_tables(
        [rows, gains.drop_columns("held_in").append_column("source", source)], promote_options="permissive"
    )
    columns = {name: rows[name] for name in rows.column_names} | _sides(rows["eur"])
    rows = pa.table(columns | {"account": _charted(rows["account"].cast(TEXT), chart)}).select(DETAIL)
    return rows.sort_by([(name, "ascending") for name in (*_LINE, "record_id", "source")])
