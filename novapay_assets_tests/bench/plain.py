"""A minimal pipeline to compare with: read, five rules, rate join, count check, one window score, one mart.

It keeps no file registry, history or open records, and does not handle resends.
Usage: plain.py spark|duckdb LANDING OUT
"""

import sys

# Both engines run the same SQL, and differ only in how they read and store tables.
ROUTED = """
select t.*, coalesce(m.merchant_name, t.merchant_name) as name,
       round(try_cast(amount as decimal(18, 4)) / coalesce(f.per_eur, 1), 2) as amount_eur,
       try_cast(transaction_date as timestamp) as happened_at,
       coalesce(
           (t.currency = 'EUR' or f.per_eur is not null)
           and try_cast(amount as decimal(18, 4)) >= 0
           and coalesce(m.merchant_name, t.merchant_name) is not null
           and try_cast(transaction_date as timestamp) <= now(),
           false
       ) as is_valid
from bronze t
left join (select merchant_id, max(merchant_name) as merchant_name from merchants group by 1) m
    using (merchant_id)
left join (
    select currency, cast(rate_date as date) as rate_date, max(cast(per_eur as decimal(18, 6))) as per_eur
    from fx group by 1, 2
) f on f.currency = t.currency and f.rate_date = try_cast(substr(transaction_date, 1, 10) as date)
"""
TABLES = {
    "bronze": "select * from transactions",
    "silver": f"select * from ({ROUTED}) where is_valid",
    "quarantine": f"select * from ({ROUTED}) where not is_valid",
    "scores": """select transaction_id, case when count(*) over (partition by customer_id order by happened_at
                 range between interval 1 hour preceding and current row) > 5
                 then 40 else 0 end as score from silver""",
    "mart": """select cast(happened_at as date) as day, currency, count(*) as n, sum(amount_eur) as eur
               from silver group by 1, 2""",
}
UNACCOUNTED = (
    "select (select count(*) from bronze) - (select count(*) from silver) - (select count(*) from quarantine)"
)
SOURCES = ("transactions", "merchants", "fx")


def on_spark(landing, out):
    from novapay_assets.lake.engine import sessions
    from novapay_assets.settings import Settings

    # This session has the same tuning as NOVAPAY's own, to keep the comparison fair.
    spark = sessions.start(Settings(engine="spark")).spark
    for name in SOURCES:
        spark.read.csv(f"{landing}/{name}", header=True).createOrReplaceTempView(name)
    for name, query in TABLES.items():
        spark.sql(query).write.format("delta").save(f"{out}/{name}")
        spark.read.format("delta").load(f"{out}/{name}").createOrReplaceTempView(name)
    return spark.sql(UNACCOUNTED).first()[0]


def on_duckdb(landing, out):
    import duckdb

    for name in SOURCES:
        duckdb.read_csv(f"{landing}/{name}/*.csv", all_varchar=True, null_padding=True).create_view(name)
    for name, query in TABLES.items():
        duckdb.sql(query).write_parquet(f"{out}/{name}.parquet")
        duckdb.read_parquet(f"{out}/{name}.parquet").create_view(name)
    return duckdb.sql(UNACCOUNTED).fetchone()[0]


if __name__ == "__main__":
    engine, landing, out = sys.argv[1:]
    sys.exit(bool({"spark": on_spark, "duckdb": on_duckdb}[engine](landing, out)))
