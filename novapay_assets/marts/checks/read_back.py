"""The check that the published marts agree with the lake."""

from novapay_assets.checks.declaration import CheckContext, check
from novapay_assets.checks.findings import Finding
from novapay_assets.marts import publication, readback
from novapay_assets.marts.target import Target


@check(step=publication.NAME, remedy="`novapay run` publishes them again.", writes=True, blocking=True)
def marts_match_lake(context: CheckContext, target: Target, checked_up_to: int) -> Finding:
    """Read back from where they were published, the marts have the lake's counts and sums, slice by slice."""
    home, bigquery = context.home, context.home.settings.bigquery
    start = f"Drop {bigquery.dataset}.novapay_watermark" if bigquery.project else f"Remove {home.warehouse}"
    remedy = f"{start}. `novapay run` then fills every mart again from the lake."
    return readback.read_back(context.commit_log.lake, target, checked_up_to, remedy)
