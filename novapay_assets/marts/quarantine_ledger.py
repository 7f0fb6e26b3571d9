"""The quarantine as a ledger: opening + entered ± amended − each kind of exit = closing."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.books.quarantine.events import MEASURES, currency_account
from novapay_assets.lake.engine.frames import spark_type
from novapay_assets.lake.schema import TOTAL

EXITS = ("released", "written_off", "superseded", "duplicate")
MOVEMENTS = ("entered", "amended", *EXITS)


def movements(events: DataFrame) -> DataFrame:
    """`batch`, `currency`, `movement`, `records` and `amount`; `waited` marks an exit after a stay."""
    stated = events.select(
        "position",
        "batch",
        "entered_batch",
        "status",
        "amended",
        currency_account(F.col("transaction.currency")).alias("currency"),
        "transaction.amount",
    )
    # Sail pays for each partition of a window, so records share them. Only a record's first event is new.
    in_order = Window.partitionBy(F.pmod("position", F.lit(16))).orderBy("position", "batch")
    is_new, is_open = F.col("batch") == F.col("entered_batch"), F.col("status") == "open"
    # A record leaves with what it stood at, even if a fix is what lets it go.
    both = stated.withColumns(
        {
            f"old_{name}": F.when(is_new, F.col(name)).otherwise(F.lag(name).over(in_order))
            for name in ("currency", "amount")
        }
    )

    def line(holds: Column, movement: Column, values: str, sign: int = 1) -> Column:
        return F.struct(
            F.when(holds, movement).alias("movement"),
            F.col(f"{values}currency").alias("currency"),
            F.lit(sign).alias("records"),
            (F.col(f"{values}amount") if sign > 0 else -F.col(f"{values}amount")).alias("amount"),
        )

    is_amended = is_open & F.col("amended")
    lines = F.array(
        line(is_new, F.lit("entered"), ""),
        line(is_amended, F.lit("amended"), ""),
        line(is_amended, F.lit("amended"), "old_", -1),
        line(~is_open, F.col("status"), "old_"),
    )
    return (
        both.select("batch", (~is_new & ~is_open).alias("waited"), F.explode(lines).alias("line"))
        .select("batch", "waited", "line.*")
        .where(F.col("movement").isNotNull())
    )


def ledger(moved: DataFrame, days: DataFrame) -> DataFrame:
    """A row per day and currency that had a backlog or a movement. Both frames have `business_date`."""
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
    # A record that is closed as it enters was never a backlog. Counted, it would hide one that never moves.
    worked_off = F.coalesce("worked_off", F.lit(0)).cast("double")
    exit_rate = F.round(worked_off / F.nullif(worked_off + F.col("closing_records"), F.lit(0.0)), 4)
    return rows.where(F.col("lines").isNotNull() | (F.col("closing_records") != 0)).withColumns(
        {"currency": F.nullif("account", F.lit("")), "exit_rate": exit_rate}
    )
