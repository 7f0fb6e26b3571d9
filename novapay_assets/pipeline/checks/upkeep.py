"""The lake's upkeep, which runs as a check at the end of a pass. It changes no row."""

from novapay_assets.books.audit import proof, reconciliation
from novapay_assets.books.summaries import DAILY_TOTALS, NON_PAYMENTS
from novapay_assets.books.tables import QUARANTINE
from novapay_assets.checks.declaration import CheckContext, check
from novapay_assets.checks.findings import Finding
from novapay_assets.ingestion.landing.registry import waiting_files
from novapay_assets.lake.delta.upkeep.schedule import UpkeepRule, maintain
from novapay_assets.lake.failures import explain
from novapay_assets.lake.indexes import building
from novapay_assets.lake.schema import Table
from novapay_assets.lake.tables import COMMITS
from novapay_assets.pipeline.steps import TABLES
from novapay_assets.risk.cases.flagged import FLAGGED
from novapay_assets.risk.disputes import MERCHANT_MONTHS
from novapay_assets.risk.features.merchant_volumes import MERCHANT_DAYS
from novapay_assets.risk.tables import OPEN_ALERTS
from novapay_assets.settlement.payouts.sums import PAID_SUMS

SUMMARIES = (
    NON_PAYMENTS,
    PAID_SUMS,
    DAILY_TOTALS,
    proof.RECEIVED,
    proof.BOOKED,
    MERCHANT_DAYS,
    FLAGGED,
    MERCHANT_MONTHS,
)


def _rule(table: Table, head: int) -> UpkeepRule:
    if table is COMMITS:
        # Every step adds a file to this table, and every pass and sensor tick reads all of its files.
        return UpkeepRule(table, "batch", every_batches=2)
    if table is QUARANTINE:
        return UpkeepRule(table, "entered_batch", below=head)
    if table is OPEN_ALERTS:
        return UpkeepRule(table, "business_date")
    # The last batch is left alone because the marts are about to read it, and a retry may replace later ones.
    return UpkeepRule(table, "batch" if "batch" in table.names else None, below=head)


@check(step="bronze", remedy="No row is at risk, but passes grow slower until it succeeds.", writes=True)
def upkeep(context: CheckContext) -> Finding:
    """The lake's small files are merged, unused ones are deleted, and its indexes are kept up to date."""
    lake, head = context.commit_log.lake, context.commit_log.head
    # In a damaged lake, an unused file may be the only copy of its rows.
    if not reconciliation.is_trusted(lake):
        return Finding(False, "upkeep waits until the lake is reconciled", remedy="Run `novapay run`.")
    lake.assert_writer()
    try:
        failures = maintain(lake.folder, head, [_rule(table, head) for table in TABLES], lake.delta)
        building.update(
            context.commit_log,
            TABLES,
            SUMMARIES,
            lambda: bool(waiting_files(context.home, context.commit_log)),
        )
    except Exception as error:
        failures = [explain(error)]
    return Finding(not failures, "upkeep was put off" if failures else "upkeep is done", offenders=failures)
