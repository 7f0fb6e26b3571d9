"""The lake's steps by name, and so its tables. Their order is the graph of the assets, in `defs`."""

from collections.abc import Collection, Mapping

from novapay_assets.bank import lines
from novapay_assets.books import silver
from novapay_assets.books.audit import reconciliation
from novapay_assets.ingestion import bronze
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.storage.folders import open_folder
from novapay_assets.pipeline.config import read_config
from novapay_assets.reference import steps as reference
from novapay_assets.risk import risk_scores
from novapay_assets.settings import Home
from novapay_assets.settlement import payouts

# Each step's name, with those of the steps that it follows. They come before it.
Plan = Mapping[str, Collection[str]]

# Bronze makes the batches. These take them one at a time.
_TO_SCORES = (*reference.STEPS, silver.STEP, reconciliation.STEP, risk_scores.STEP)
# No score waits for these.
LATE_STEPS = {step.name: step for step in (lines.STEP, payouts.STEP)}
STEPS = {step.name: step for step in _TO_SCORES} | LATE_STEPS
LAKE_SCHEMA = {bronze.NAME: bronze.TABLES} | {name: step.tables for name, step in STEPS.items()}
TABLES = tuple(table for tables in LAKE_SCHEMA.values() for table in tables)


def advance(home: Home, commit_log: CommitLog, step: str, needs: Collection[str]) -> None:
    """Takes a step as far as it can go. The caller holds the writer's lock."""
    if step == bronze.NAME:
        bronze.ingest(commit_log, open_folder(home.landing), read_config(home, commit_log.last))
    elif step == reconciliation.STEP.name:
        reconciliation.advance(commit_log, needs)
    else:
        commit_log.advance(STEPS[step], needs)
