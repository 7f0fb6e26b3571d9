"""The marts' asset, and the check that reads them back."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

import dagster as dg

from novapay_assets.defs import specs
from novapay_assets.defs.liveness import at_work
from novapay_assets.defs.notifications import notified
from novapay_assets.defs.resources import HomeResource, plain_failures
from novapay_assets.defs.results import to_result
from novapay_assets.errors import NovapayError
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.store import Lake
from novapay_assets.marts import publication, readback
from novapay_assets.marts.target import Target
from novapay_assets.marts.warehouse import Warehouse
from novapay_assets.pipeline.chain import Checked, Materialized
from novapay_assets.pipeline.figures import published
from novapay_assets.settings import Home


def open_target(home: Home, lake: Lake) -> AbstractContextManager[Target]:
    if not home.settings.bigquery.project:
        return nullcontext(Warehouse(home.warehouse, lake))
    from novapay_assets.defs.bigquery import open_dataset

    return open_dataset(home.settings.bigquery, lake)


def _remedy(home: Home) -> str:
    bigquery = home.settings.bigquery
    start = f"Drop {bigquery.dataset}.novapay_watermark" if bigquery.project else f"Remove {home.warehouse}"
    return f"{start}. `novapay run` then fills every mart again from the lake."


@dg.multi_asset(specs=[specs.MARTS], check_specs=[specs.MARTS_CHECK], can_subset=True)
@notified
def marts(
    context: dg.AssetExecutionContext, novapay: HomeResource
) -> Iterator[dg.MaterializeResult | dg.AssetCheckResult]:
    """Publishes all that has been reconciled and scored since the last publication, and reads it back."""
    with at_work(context), plain_failures():
        home = novapay.open()
        # Embedded, unless this run's pass has started Spark: a second application would wait for its cores.
        lake = Lake.for_reading(home)
        # Run by itself, the check reads all.
        after = 0
        if context.selected_asset_keys:
            with open_target(home, lake) as target:
                after = readback.vouched_for(lake, target)
                batch = publication.publish(lake, target)
            yield to_result(Materialized(publication.NAME, published(CommitLog(lake), batch)))
        if context.selected_asset_check_keys:
            with open_target(home, lake) as target:
                finding = readback.read_back(lake, target, after, _remedy(home))
            yield to_result(Checked(publication.NAME, readback.NAME, finding))
            if not finding.passed:
                raise NovapayError(finding.summary)
