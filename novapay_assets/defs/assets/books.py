"""Silver and quarantine, with their checks."""

from collections.abc import Iterator

import dagster as dg

from novapay_assets.books.tables import QUARANTINE, SILVER
from novapay_assets.defs.assets.ingestion import bronze
from novapay_assets.defs.assets.reference import fx_rates, merchants
from novapay_assets.defs.describe import AFTER_SCORES, delta_table
from novapay_assets.defs.resources import HomeResource
from novapay_assets.defs.running import advance, evaluate

IN_EUROS = ["bronze.transaction", "fx_rates.rate", "fx_rates.per_eur"]
_INPUTS = [bronze, fx_rates, merchants]

silver = dg.AssetSpec(
    "silver",
    deps=_INPUTS,
    description=SILVER.description,
    skippable=True,
    **delta_table(
        SILVER,
        amount=["bronze.transaction"],
        applied_rate=["fx_rates.rate"],
        per_eur=["fx_rates.per_eur"],
        amount_eur=IN_EUROS,
        net_eur=IN_EUROS,
        fee_eur=IN_EUROS,
        fx_difference_eur=IN_EUROS,
        balance_change=["bronze.transaction"],
    ),
)
quarantine = dg.AssetSpec(
    "quarantine",
    deps=_INPUTS,
    description=QUARANTINE.description,
    skippable=True,
    **delta_table(QUARANTINE, amount=["bronze.transaction"]),
)


@dg.multi_asset(specs=[silver, quarantine], can_subset=True)
def silver_and_quarantine(
    context: dg.AssetExecutionContext, novapay: HomeResource
) -> Iterator[dg.MaterializeResult]:
    """Books each record or holds it. One step writes both tables, since each needs the other's past."""
    yield from advance(context, novapay)


@dg.asset_check(asset=silver.key, blocking=True)
def reconciliation(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """Each new transaction record in bronze has exactly one fate, with its amount."""
    return evaluate(context, novapay)


@dg.asset_check(asset=silver.key, additional_deps=["risk_scores", "payouts"], op_tags=AFTER_SCORES)
def daily_audit(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """Each older record still has exactly one fate. The whole lake is read once a day, after the scores."""
    return evaluate(context, novapay)


@dg.asset_check(asset=silver.key, op_tags=AFTER_SCORES)
def closed_periods(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """No entry of the last day is dated in a closed period. One that is stays booked."""
    return evaluate(context, novapay)


@dg.asset_check(asset=silver.key, op_tags=AFTER_SCORES)
def refunds_match(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """Each refund that names an original finds it booked, and all its refunds stay within its amount."""
    return evaluate(context, novapay)


@dg.asset_check(asset=silver.key, op_tags=AFTER_SCORES)
def one_feed_each(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """No payment is booked in two feeds, and no sale is held because another feed reports it."""
    return evaluate(context, novapay)


@dg.asset_check(asset=quarantine.key, op_tags=AFTER_SCORES)
def quarantine_age(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """No record is held too long, and the backlog is not too large. The limits are in `[quarantine]`."""
    return evaluate(context, novapay)


@dg.asset_check(asset=quarantine.key, op_tags=AFTER_SCORES)
def quarantine_share(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """In the last day, no feed's records entered quarantine far more often than is usual for it."""
    return evaluate(context, novapay)


@dg.asset_check(asset=quarantine.key, op_tags=AFTER_SCORES)
def decisions_applied(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """Each decision of the last day applied. One that does not changes nothing."""
    return evaluate(context, novapay)
