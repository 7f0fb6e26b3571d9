"""The lake's upkeep, at the end of a pass. It changes no row."""

from novapay_assets.books.tables import QUARANTINE
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.failures import failing_softly
from novapay_assets.lake.schema import Table
from novapay_assets.lake.tables import COMMITS
from novapay_assets.lake.upkeep import UpkeepRule, maintain
from novapay_assets.pipeline.tables import TABLES


def _rule(table: Table, head: int) -> UpkeepRule:
    if table is COMMITS:
        # Every step adds a file to it, and every pass and sensor tick reads them all.
        return UpkeepRule(table, "batch", every_batches=2)
    if table is QUARANTINE:
        return UpkeepRule(table, "entered_batch", below=head)
    # The marts are about to read the last batch, and a retry may replace a later one.
    return UpkeepRule(table, "batch" if "batch" in table.names else None, below=head)


def maintain_lake(commit_log: CommitLog) -> None:
    lake, head = commit_log.lake, commit_log.head
    with failing_softly():
        lake.assert_writer()
        maintain(lake.folder, head, [_rule(table, head) for table in TABLES], lake.delta)
