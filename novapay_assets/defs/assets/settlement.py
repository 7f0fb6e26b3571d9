"""The checks on providers' reports."""

import dagster as dg

from novapay_assets.defs.assets.books import silver
from novapay_assets.defs.describe import AFTER_SCORES
from novapay_assets.defs.resources import HomeResource
from novapay_assets.defs.running import evaluate


@dg.asset_check(asset=silver.key, op_tags=AFTER_SCORES)
def reports_add_up(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """A row's gross less its fee is its net, each stated balance is the books', and no page is missing."""
    return evaluate(context, novapay)


@dg.asset_check(asset=silver.key, op_tags=AFTER_SCORES)
def sales_settled(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """A shop and its provider agree on each sale, within the days that `[settlement]` allows."""
    return evaluate(context, novapay)
