"""The lake's assets.

They share one op, which runs any selection of them: a pass holds one lock and one engine from its first
step to its last, and on Databricks it is one job.
"""

from collections.abc import Iterator

import dagster as dg

from novapay_assets.defs import specs
from novapay_assets.defs.liveness import at_work
from novapay_assets.defs.notifications import notified
from novapay_assets.defs.resources import HomeResource, plain_failures
from novapay_assets.defs.results import to_result
from novapay_assets.pipeline.chain import RECONCILIATION, run_pass


@dg.multi_asset(specs=specs.LAKE, check_specs=specs.LAKE_CHECKS, can_subset=True)
@notified
def lake(
    context: dg.AssetExecutionContext, novapay: HomeResource
) -> Iterator[dg.MaterializeResult | dg.AssetCheckResult]:
    """One pass: takes each selected asset through the batches that it has not committed, then checks."""
    assets = {key.to_user_string() for key in context.selected_asset_keys}
    checks = {key.name for key in context.selected_asset_check_keys}
    with at_work(context), plain_failures():
        home = novapay.open()
        # Checks alone write nothing, and are not worth a job's minute: they read the lake from here.
        if home.settings.engine == "databricks" and (assets or RECONCILIATION in checks):
            from novapay_assets.defs.databricks import run_as_job

            events = run_as_job(context, home, assets, checks)
        else:
            events = run_pass(home, assets, checks)
        yield from map(to_result, events)
