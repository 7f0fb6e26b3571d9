"""The risk scores, with their checks."""

from collections.abc import Iterator
from datetime import timedelta

import dagster as dg

from novapay_assets.defs import notifications
from novapay_assets.defs.assets.books import IN_EUROS, quarantine, silver
from novapay_assets.defs.assets.reference import customer_scd2, fx_rates, labels, lists, merchants
from novapay_assets.defs.describe import AFTER_SCORES, delta_table
from novapay_assets.defs.resources import HomeResource
from novapay_assets.defs.running import advance, evaluate
from novapay_assets.risk.tables import RISK_SCORES

# The daily audit makes a pass even when no file lands. So a longer gap means that passes have stopped.
_DAILY = dg.FreshnessPolicy.time_window(fail_window=timedelta(hours=26))


@dg.asset(
    deps=[fx_rates, merchants, customer_scd2, labels, lists, silver, quarantine],
    output_required=False,
    freshness_policy=_DAILY,
    **delta_table(RISK_SCORES, amount_eur=IN_EUROS, inputs=IN_EUROS),
)
def risk_scores(context: dg.AssetExecutionContext, novapay: HomeResource) -> Iterator[dg.MaterializeResult]:
    """Each transaction's score, from what was known when it came. Held records are scored too."""
    results = list(advance(context, novapay))
    notifications.tell_news(novapay)
    if results:
        notifications.tell_success(novapay, "pass")
    yield from results


@dg.asset_check(asset=risk_scores, op_tags=AFTER_SCORES)
def policy_valid(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """policy.toml is valid. While it is not, scoring goes on under the last good policy."""
    return evaluate(context, novapay)


@dg.asset_check(asset=risk_scores, op_tags=AFTER_SCORES)
def labels_unambiguous(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """A label without a feed names an id that only one feed has. Otherwise it counts for none of them."""
    return evaluate(context, novapay)


@dg.asset_check(asset=risk_scores, op_tags=AFTER_SCORES)
def labels_match(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """Each label, and each chargeback for fraud, is about a transaction that was scored."""
    return evaluate(context, novapay)
