"""The checks on providers' reports."""

import dagster as dg

from novapay_assets.defs.assets.books import silver
from novapay_assets.defs.describe import declared
from novapay_assets.defs.resources import HomeResource
from novapay_assets.defs.running import run_check
from novapay_assets.settlement.checks import reports


@dg.asset_check(asset=silver.key, **declared(reports.reports_add_up))
def reports_add_up(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    return run_check(context, novapay, reports.reports_add_up)


@dg.asset_check(asset=silver.key, **declared(reports.sales_settled))
def sales_settled(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    return run_check(context, novapay, reports.sales_settled)
