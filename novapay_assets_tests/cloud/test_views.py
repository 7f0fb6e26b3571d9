"""Runs the manual's views for Unity Catalog as temporary views on the engine."""

import re
from pathlib import Path

from novapay_assets_tests.site import payment, payments

PAGE = Path(__file__).parents[2] / "docs/production.md"


def test_the_views_show_only_complete_batches(site, spark):
    site.book({"transactions/a.csv": payments(payment("a"), payment("b", currency="USD"))})
    rate = {"fx/a.csv": "currency,rate_date,per_eur\nUSD,2025-03-14,2\n"}
    site.book(rate, assets=["bronze", "fx_rates", "merchants", "silver"])
    text = re.sub(r"main\.(\w+)\.", r"\1_", PAGE.read_text())

    def shown():
        for name, table in re.findall(r"CREATE TABLE (\w+) USING DELTA LOCATION '.*/(\w+)'", text):
            spark.read.format("delta").load(f"{site.home.lake}/{table}").createOrReplaceTempView(name)
        for name, query in re.findall(r"CREATE VIEW (\w+) AS([^;]+);", text):
            spark.sql(query).createOrReplaceTempView(name)
        counts = (spark.table(f"novapay_{name}").count() for name in ("silver", "risk_scores"))
        return *counts, [row.status for row in spark.table("novapay_quarantine").select("status").collect()]

    assert shown() == (1, 2, ["open"])
    assert spark.table("novapay_raw_silver").count() == 2
    site.book()
    assert shown() == (2, 2, ["released"])
