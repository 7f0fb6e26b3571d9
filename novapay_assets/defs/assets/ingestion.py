"""Landing and bronze, with their checks."""

from collections.abc import Iterator

import dagster as dg

from novapay_assets.defs import notifications, results
from novapay_assets.defs.describe import AFTER_CHECKS, AFTER_SCORES, GROUP, delta_table
from novapay_assets.defs.resources import HomeResource
from novapay_assets.defs.running import CAN_BOOK, advance, evaluate, selected_names
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.pipeline.work import booking_can_go_on, landing_exists

landing = dg.AssetSpec(
    "landing",
    group_name=GROUP,
    description="The folder where providers drop files. The sensor new_files watches it.",
    kinds={"csv", "json"},
)


@dg.asset(deps=[landing], output_required=False, **delta_table(BRONZE))
def bronze(context: dg.AssetExecutionContext, novapay: HomeResource) -> Iterator[dg.MaterializeResult]:
    """Every record of every file, as it came. This step makes the batches that the others follow."""
    # First what a killed pass left untold.
    notifications.tell_news(novapay)
    yield from advance(context, novapay)


@dg.asset_check(asset=bronze, op_tags=AFTER_SCORES)
def can_book(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """The settings, the lake and landing can be read. While they cannot, no pass starts."""
    if "bronze" in selected_names(context):
        # Bronze has just read them all, but it finds a missing landing empty.
        finding = landing_exists(novapay.runner().home)
        notifications.tell_finding(novapay, CAN_BOOK, finding)
    else:
        finding, _ = booking_can_go_on(novapay.open)
    return dg.AssetCheckResult(**results.checked(finding))


@dg.asset_check(asset=bronze, op_tags=AFTER_SCORES)
def refused_files(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """No file in landing was refused. A refused file adds no record, and holds up no other file."""
    return evaluate(context, novapay)


@dg.asset_check(asset=bronze, additional_deps=["silver"], op_tags=AFTER_SCORES)
def usable_references(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """Each rate, merchant, customer, label, list entry and decision can be read, or has since been mended."""
    return evaluate(context, novapay)


@dg.asset_check(asset=bronze, op_tags=AFTER_SCORES)
def new_fields(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """No file of the last day brought a field never seen before. Such a field is kept."""
    return evaluate(context, novapay)


@dg.asset_check(asset=bronze, op_tags=AFTER_SCORES)
def vanished_fields(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """No file of the last day lacks a field that all records of its feed's last five files had."""
    return evaluate(context, novapay)


@dg.asset_check(asset=bronze, op_tags=AFTER_SCORES)
def feed_silence(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """Each feed has brought a new file within its `expected_every_hours`. A resend or a refusal is none."""
    return evaluate(context, novapay)


@dg.asset_check(asset=bronze, additional_deps=["risk_scores", "payouts"], op_tags=AFTER_CHECKS)
def upkeep(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """The lake's small files are merged and its unused ones deleted, a share after each pass."""
    return evaluate(context, novapay)
