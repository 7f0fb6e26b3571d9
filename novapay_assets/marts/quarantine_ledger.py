"""Computes the quarantine's daily ledger: opening + entered + amended − each kind of exit = closing.

`definitions/quarantine.py` publishes it as `mart_quarantine`.
"""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.books.quarantine.events import MEASURES, currency_account
from novapay_assets.lake.engine.frames import spark_type
from novapay_assets.lake.schema import TOTAL

EXITS = ("released", "written_off", "superseded", "duplicate")
MOVEMENTS = ("entered", "amended", *EXITS)


def movements(events: DataFrame) -> DataFrame:
    """Turns quarantine events into movements of the ledger.

    Each row has `batch`, `currency`, `movement`, `records` and `amount`. `waited` is true for the exit of a
    record that entered in an earlier batch. An amendment gives two rows: one adds the new values, and one
    subtracts the old.
    """
    event_values = events.select(
        "position",
        "batch",
        "entered_batch",
        "status",
        "amended",
        currency_account(F.col("transaction.currency")).alias("currency"),
        "transaction.amount",
    )
    # Each partition of a window is costly on Sail, so records share 16 of them. `lag` never reads another
    # record's row, because it is not used for a record's first event.
    by_record = Window.partitionBy(F.pmod("position", F.lit(16))).orderBy("position", "batch")
    is_new, is_open = F.col("batch") == F.col("entered_batch"), F.col("status") == "open"
    # A record leaves at the amount at which it was held, even if a fix to that amount is what released it.
    with_old_values = event_values.withColumns(
        {
            f"old_{name}": F.when(is_new, F.col(name)).otherwise(F.lag(name).over(by_record))
            for name in ("currency", "amount")
        }
    )

    def line(condition: Column, movement: Column, prefix: str, sign: int = 1) -> Column:
        return F.struct(
            F.when(condition, movement).alias("movement"),
            F.col(f"{prefix}currency").alias("currency"),
            F.lit(sign).alias("records"),
            (F.col(f"{prefix}amount") if sign > 0 else -F.col(f"{prefix}amount")).alias("amount"),
        )

    is_amended = is_open & F.col("amended")
    lines = F.array(
        line(is_new, F.lit("entered"), ""),
        line(is_amended, F.lit("amended"), ""),
        line(is_amended, F.lit("amended"), "old_", -1),
        line(~is_open, F.col("status"), "old_"),
    )
    return (
        with_old_values.select("batch", (~is_new & ~is_open).alias("waited"), F.explode(lines).alias("line"))
        .select("batch", "waited", "line.*")
        .where(F.col("movement").isNotNull())
    )


def ledger(moved: DataFrame, days: DataFrame) -> DataFrame:
    """Returns a row for each day and currency that had a backlog or a movement.

    `moved` is the result of `movements` with a `business_date` added, and `days` lists every `business_date`.
    """
    daily = (
        moved.withColumn("account", F.coalesce("currency", F.lit("")))
        .groupBy("business_date", "account")
        .agg(
            F.count("*").alias("lines"),
            F.count_if("waited").alias("worked_off"),
            *(
                F.sum(F.when(F.col("movement") == movement, F.col(measure))).alias(f"{movement}_{measure}")
                for movement in MOVEMENTS
                for measure in MEASURES
            ),
        )
    )
    accounts = moved.select(F.coalesce("currency", F.lit("")).alias("account")).distinct()
    rows = days.crossJoin(accounts).join(daily, ["business_date", "account"], "left")
    so_far = (
        Window.partitionBy("account")
        .orderBy("business_date")
        .rowsBetween(Window.unboundedPreceding, Window.currentRow)
    )
    for measure, kind in (("records", "long"), ("amount", spark_type(TOTAL))):
        names = [f"{movement}_{measure}" for movement in MOVEMENTS]
        rows = rows.withColumns(
            {name: F.coalesce(F.col(name).cast(kind), F.lit(0).cast(kind)) for name in names}
        )
        net = F.col(names[0]) + F.col(names[1])
        for name in names[2:]:
            net -= F.col(name)
        closing = F.sum(net).over(so_far)
        rows = rows.withColumns({f"closing_{measure}": closing, f"opening_{measure}": closing - net})
    # The exit rate leaves out records that were closed as they entered. They were never a backlog, and
    # counting them would hide a backlog that nobody works on.
    worked_off = F.coalesce("worked_off", F.lit(0)).cast("double")
    exit_rate = F.round(worked_off / F.nullif(worked_off + F.col("closing_records"), F.lit(0.0)), 4)
    return rows.where(F.col("lines").isNotNull() | (F.col("closing_records") != 0)).withColumns(
        {"currency": F.nullif("account", F.lit("")), "exit_rate": exit_rate}
    )
