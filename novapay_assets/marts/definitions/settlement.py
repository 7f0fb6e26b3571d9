"""The marts on providers' money. Both are small, and their rows can go, so they are published whole."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.schema import BUSINESS_DATE, COUNT, FEED, TEXT, TOTAL, Mart, column
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.marts.definitions.definition import Definition
from novapay_assets.settlement.balances import accounts_at
from novapay_assets.settlement.daily_movements import LINES
from novapay_assets.settlement.unsettled import UNSETTLED, unsettled_at

_LINES = {"fees": "Fee rows, and the fees of all other rows."}
_BALANCES = Mart(
    "mart_balances",
    "What each provider owes, on each day that has entries. The signed lines lead from opening to closing.",
    (
        BUSINESS_DATE,
        FEED,
        column("currency", TEXT, "The settled currency, which all amounts here are in."),
        column("opening", TOTAL, "The last closing. The first is what the provider states, or else zero."),
        *(column(line, TOTAL, _LINES.get(line, "The rows of that type, before fees.")) for line in LINES),
        column("closing", TOTAL, "What the provider owes when the day ends."),
    ),
    sliced_by="business_date",
    is_whole=True,
)
_UNSETTLED = Mart(
    "mart_unsettled",
    UNSETTLED.description,
    (*UNSETTLED.columns, column("age_days", COUNT, "From its date to the day of the last batch.")),
    sliced_by="business_date",
    is_whole=True,
)


def _balances(snapshot: Snapshot, after: int) -> DataFrame:
    # Only a publication that follows another writes to the lake. A query never does.
    days = [day for account in accounts_at(snapshot, keep=bool(after)) for day in account]
    return snapshot.lake.frame(pa.Table.from_pylist(days, _BALANCES.schema))


def _unsettled(snapshot: Snapshot, after: int) -> DataFrame:
    if not snapshot.shops:
        return snapshot.lake.empty(_UNSETTLED)
    started_at = snapshot.commit_log.batch(snapshot.batch).started_at
    age = F.datediff(F.lit(snapshot.day_of(started_at)), "business_date")
    return unsettled_at(snapshot, keep=bool(after)).withColumn("age_days", age)


BALANCES = Definition(_BALANCES, _balances)
UNSETTLED_SALES = Definition(_UNSETTLED, _unsettled)
