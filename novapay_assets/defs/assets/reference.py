"""Rates, merchants, customers, labels and lists, with their checks."""

from collections.abc import Iterator

import dagster as dg

from novapay_assets.defs.assets.ingestion import bronze
from novapay_assets.defs.describe import AFTER_SCORES, delta_table
from novapay_assets.defs.resources import HomeResource
from novapay_assets.defs.running import advance, evaluate
from novapay_assets.reference.tables import CUSTOMER_SCD2, FX_RATES, LABELS, LISTS, MERCHANTS


@dg.asset(
    deps=[bronze],
    output_required=False,
    **delta_table(FX_RATES, rate=["bronze.quotes"], per_eur=["bronze.quotes"]),
)
def fx_rates(context: dg.AssetExecutionContext, novapay: HomeResource) -> Iterator[dg.MaterializeResult]:
    """Every quote as published. A correction is a new row, so a booked amount can be explained."""
    yield from advance(context, novapay)


@dg.asset_check(asset=fx_rates, op_tags=AFTER_SCORES)
def plausible_rates(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """No quote looks inverted, or is far from its currency's last. Such a quote waits to be accepted."""
    return evaluate(context, novapay)


@dg.asset_check(asset=fx_rates, additional_deps=["silver"], op_tags=AFTER_SCORES)
def missing_rates(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """No record waits for a rate. One that does leaves quarantine by itself when the rate lands."""
    return evaluate(context, novapay)


@dg.asset(deps=[bronze], output_required=False, **delta_table(MERCHANTS))
def merchants(context: dg.AssetExecutionContext, novapay: HomeResource) -> Iterator[dg.MaterializeResult]:
    """Each version of each merchant. The last one names its transactions."""
    yield from advance(context, novapay)


@dg.asset(deps=[bronze], output_required=False, **delta_table(CUSTOMER_SCD2))
def customer_scd2(context: dg.AssetExecutionContext, novapay: HomeResource) -> Iterator[dg.MaterializeResult]:
    """Each customer's history, as intervals with no overlap."""
    yield from advance(context, novapay)


@dg.asset_check(asset=customer_scd2, op_tags=AFTER_SCORES)
def customer_intervals(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """Each customer's versions follow one another with no overlap, and no gap but after a deletion."""
    return evaluate(context, novapay)


@dg.asset(deps=[bronze], output_required=False, **delta_table(LABELS))
def labels(context: dg.AssetExecutionContext, novapay: HomeResource) -> Iterator[dg.MaterializeResult]:
    """Verdicts on transactions. A score sees only those known before its transaction."""
    yield from advance(context, novapay)


@dg.asset(deps=[bronze], output_required=False, **delta_table(LISTS))
def lists(context: dg.AssetExecutionContext, novapay: HomeResource) -> Iterator[dg.MaterializeResult]:
    """Each change to a list that a policy can ask, such as one of blocked devices."""
    yield from advance(context, novapay)
