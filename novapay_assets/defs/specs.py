"""The asset graph: what each asset is, and what it is made from."""

from collections.abc import Iterable
from typing import Any

import dagster as dg
import pyarrow as pa

from novapay_assets.books.tables import QUARANTINE, SILVER
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.frames import spark_type
from novapay_assets.lake.schema import Table, description_of
from novapay_assets.marts import definitions, readback
from novapay_assets.pipeline.chain import RECONCILIATION
from novapay_assets.pipeline.checks import CHECKS
from novapay_assets.reference.tables import CUSTOMER_SCD2, FX_RATES, LABELS, MERCHANTS
from novapay_assets.risk.tables import RISK_SCORES

_AMOUNT_EUR = ["bronze.transaction", "fx_rates.rate", "fx_rates.per_eur"]
# Where each column of money comes from.
_MONEY = {
    "fx_rates": {"rate": ["bronze.quotes"], "per_eur": ["bronze.quotes"]},
    "silver": {
        "amount": ["bronze.transaction"],
        "applied_rate": ["fx_rates.rate"],
        "per_eur": ["fx_rates.per_eur"],
        "amount_eur": _AMOUNT_EUR,
        "net_eur": _AMOUNT_EUR,
    },
    "quarantine": {"amount": ["bronze.transaction"]},
    "risk_scores": {"amount_eur": _AMOUNT_EUR, "inputs": _AMOUNT_EUR},
    "bigquery_marts": {
        "mart_transactions.amount": ["silver.amount"],
        "mart_transactions.amount_eur": ["silver.amount_eur"],
        "mart_transactions.net_eur": ["silver.net_eur"],
        "mart_daily_totals.net_eur": ["silver.net_eur"],
        "mart_merchants.net_eur": ["silver.net_eur"],
        "mart_alerts.amount_eur": ["risk_scores.amount_eur"],
    },
}


def columns_of(table: Table, prefix: str = "") -> list[dg.TableColumn]:
    return [
        dg.TableColumn(
            prefix + field.name,
            "struct" if pa.types.is_struct(field.type) else spark_type(field.type).simpleString(),
            description_of(field),
        )
        for field in table.columns
    ]


def _metadata(asset: str, columns: Iterable[dg.TableColumn]) -> dict[str, Any]:
    metadata: dict[str, Any] = {"dagster/column_schema": dg.TableSchema(list(columns))}
    if asset in _MONEY:
        sources = {name: [source.split(".") for source in each] for name, each in _MONEY[asset].items()}
        metadata["dagster/column_lineage"] = dg.TableColumnLineage(
            {
                name: [dg.TableColumnDep(dg.AssetKey(key), column) for key, column in each]
                for name, each in sources.items()
            }
        )
    return metadata


def _spec(table: Table, group: str, *deps: str) -> dg.AssetSpec:
    return dg.AssetSpec(
        table.name,
        deps=deps,
        group_name=group,
        description=table.description,
        kinds={"pyspark", "deltalake"},
        metadata=_metadata(table.name, columns_of(table)),
        skippable=True,
    )


LANDING = dg.AssetSpec(
    "landing",
    group_name="ingestion",
    description="The folder where providers drop files. The sensor new_files watches it.",
    kinds={"csv", "json"},
)

LAKE = (
    _spec(BRONZE, "ingestion", "landing"),
    _spec(FX_RATES, "reference", "bronze"),
    _spec(MERCHANTS, "reference", "bronze"),
    _spec(CUSTOMER_SCD2, "risk_inputs", "bronze"),
    _spec(LABELS, "risk_inputs", "bronze"),
    _spec(SILVER, "books", "bronze", "fx_rates", "merchants"),
    _spec(QUARANTINE, "books", "bronze", "fx_rates", "merchants"),
    _spec(RISK_SCORES, "risk", "fx_rates", "customer_scd2", "labels", "silver", "quarantine"),
)

MARTS = dg.AssetSpec(
    "bigquery_marts",
    deps=["silver", "quarantine", "risk_scores"],
    group_name="delivery",
    description="The six marts, in BigQuery or the local warehouse. They move together, once reconciled.",
    kinds={"bigquery"},
    metadata=_metadata(
        "bigquery_marts",
        (column for each in definitions.MARTS for column in columns_of(each.mart, f"{each.mart.name}.")),
    ),
)

LAKE_CHECKS = (
    dg.AssetCheckSpec(
        RECONCILIATION,
        asset="silver",
        blocking=True,
        description="Each transaction record in bronze has exactly one fate, with its amount.",
    ),
    *(dg.AssetCheckSpec(check.name, asset=check.asset, description=check.description) for check in CHECKS),
)

MARTS_CHECK = dg.AssetCheckSpec(
    readback.NAME,
    asset=MARTS.key,
    blocking=True,
    description="Read back from their target, the marts have the lake's counts and sums, slice by slice.",
)
