"""Landing to bronze. This step makes the batches that the others follow."""

import logging
import time
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.errors import NovapayError
from novapay_assets.ingestion.batch_config import BatchConfig
from novapay_assets.ingestion.cards import card_like_ids, id_evidence
from novapay_assets.ingestion.landing import batching, precedence
from novapay_assets.ingestion.landing.registry import FileRegistry
from novapay_assets.ingestion.reader import parsing, surveying
from novapay_assets.ingestion.reader.survey import SurveyedFile
from novapay_assets.ingestion.tables import BRONZE
from novapay_assets.lake.batches import Batch, CommitLog
from novapay_assets.lake.delta.replacing import Since
from novapay_assets.lake.engine.frames import Row, collect
from novapay_assets.lake.schema import POSITIONS_PER_BATCH
from novapay_assets.lake.storage.folders import Folder
from novapay_assets.lake.tables import BATCHES, COMMITS, FILES

NAME = "bronze"
TABLES = (BATCHES, COMMITS, FILES, BRONZE)
STILL_SECONDS = 1.0

log = logging.getLogger(__name__)


@dataclass
class _Unwritten(Exception):
    """A batch's records could not be written. One of its files may be the cause."""

    cause: Exception


def ingest(commit_log: CommitLog, landing: Folder, config: BatchConfig) -> None:
    """Makes batches of all that has landed, or one empty batch for a change of settings or policy."""
    _refuse_lost_commits(commit_log)
    ledger = FileRegistry(commit_log, config.settings, config.saved_at)
    files = ledger.without_touched(_survey(commit_log, landing, ledger, config))
    search = partial(parsing.search, commit_log.lake, landing, config.settings)
    for stretch in batching.stretches(files, precedence.follows(files, ledger.enter_all, search)):
        _take(commit_log, landing, ledger, stretch, config)
    if commit_log.last and config.differ_from(commit_log.last):
        _write_batch(commit_log, landing, ledger, [], config)


def _take(
    commit_log: CommitLog,
    landing: Folder,
    ledger: FileRegistry,
    files: list[SurveyedFile],
    config: BatchConfig,
) -> None:
    while taken := batching.first_batch(files):
        try:
            with commit_log.lake.scratch():
                changed = _write_batch(commit_log, landing, ledger, taken, config)
        except _Unwritten as failure:
            if not (refused := _failing_alone(commit_log, landing, taken, config)):
                raise failure.cause from None
            files = [refused.get(file.entry.path, file) for file in files]
            continue
        if changed:
            _report_unsettled(changed)
            files = [file for file in files if file.entry.path not in changed]
        else:
            files = files[len(taken) :]


def has_lost_commits(commit_log: CommitLog) -> bool:
    """A kill leaves one uncommitted attempt, whose batches have one start. More than one means damage."""
    later = commit_log.lake.arrow(BATCHES, ["started_at"], [("batch", ">", commit_log.cursor(NAME))])
    return len(later["started_at"].unique()) > 1


def _refuse_lost_commits(commit_log: CommitLog) -> None:
    """An unfinished batch is overwritten. That would add to any damage."""
    is_overtaken = max(map(commit_log.cursor, commit_log.lake.contents.steps)) > commit_log.cursor(NAME)
    if is_overtaken or has_lost_commits(commit_log):
        raise NovapayError(
            f"{commit_log.lake.url}/commits ends at batch {commit_log.cursor(NAME)}, but later batches are "
            "stored. Nothing was changed. Restore the lake from a backup."
        )


def _id_shapes(commit_log: CommitLog, files: list[SurveyedFile]) -> dict[str, frozenset[str]]:
    """By path: the shapes of a file's card-like values that its feed's other files show to be of ids."""
    found: dict[str, frozenset[str]] = {}
    doubted = [(file, set(card_like_ids.unproven(file.card_like))) for file in files if file.card_like]
    for place in {file.place for file, shapes in doubted if shapes}:
        own = [(file, shapes) for file, shapes in doubted if file.place == place]
        sought = set().union(*(shapes for _, shapes in own))
        proven = id_evidence.proven_shapes(commit_log, place, sought, (file.card_like for file, _ in own))
        found |= {file.entry.path: proven for file, shapes in own if shapes & proven}
    return found


def _survey(
    commit_log: CommitLog, landing: Folder, ledger: FileRegistry, config: BatchConfig
) -> list[SurveyedFile]:
    unsettled = ledger.sort_out(landing)
    if not (entries := unsettled.waiting):
        return []
    if len(entries) > 100:
        log.info("Reading %s files", f"{len(entries):,}")
    # The engine starts while the youngest file proves that it holds still.
    still_at = min(max(entry.changed_at for entry in entries), time.time()) + STILL_SECONDS
    _, earlier = commit_log.lake.engine, ledger.earlier(unsettled)
    time.sleep(max(0, still_at - time.time()))
    with commit_log.lake.scratch():
        found = surveying.survey(commit_log.lake, landing, entries, config.settings, earlier)
        if shapes := _id_shapes(commit_log, found):
            due = [file.entry for file in found if file.entry.path in shapes]
            again = surveying.survey(
                commit_log.lake, landing, due, config.settings, earlier, id_shapes=shapes
            )
            by_path = {file.entry.path: file for file in again}
            found = [by_path.get(file.entry.path, file) for file in found]
    _report_unsettled({entry.path for entry in entries} - {file.entry.path for file in found})
    return ledger.with_pasts(found, unsettled.listed)


def _failing_alone(
    commit_log: CommitLog, landing: Folder, files: list[SurveyedFile], config: BatchConfig
) -> dict[str, SurveyedFile]:
    """The files whose records cannot be made, now refused, by path."""
    entries = [file.entry for file in files if file.records]
    found = surveying.survey(commit_log.lake, landing, entries, config.settings, {}, in_full=True)
    return {file.entry.path: file for file in found if file.refusal}


def _report_unsettled(paths: set[str]) -> None:
    for path in sorted(paths):
        log.warning("%s is still changing, or was removed. If it is there, the next pass takes it.", path)


def _write_batch(
    commit_log: CommitLog,
    landing: Folder,
    ledger: FileRegistry,
    files: list[SurveyedFile],
    config: BatchConfig,
) -> set[str]:
    """Commits the files as the next batch; or commits nothing, and names those that changed meanwhile.

    The batches of a file that is cut into several are committed together, so it is taken whole or not at all.
    """
    lake = commit_log.lake
    files = sorted(files, key=lambda file: file.entry.path)
    rows = ledger.enter_all(files)
    batch = config.next_batch(commit_log.last, sum(row["records"] for row in rows))
    if batch.records >= 100_000:
        log.info("bronze: batch %d, %s records", batch.batch, f"{batch.records:,}")

    accepted, position = [], batch.first_position
    for file, row in zip(files, rows, strict=True):
        row["arrived_at"] = datetime.fromtimestamp(
            min(file.entry.received_at, batch.started_at.timestamp()), UTC
        )
        if row["records"]:
            accepted.append(parsing.Accepted(file, row, position))
            position += row["records"]

    parts = dict(enumerate(batching.in_parts(rows), batch.batch))
    unfinished = Since("batch", batch.batch)
    if accepted:
        try:
            records = _stamped(parsing.records(lake, landing, accepted, config.settings), batch, len(parts))
            lake.replace(BRONZE, records, replaced=unfinished, label="part" if len(parts) > 1 else None)
        except NovapayError:
            raise
        except Exception as error:
            raise _Unwritten(error) from error
        stored = (
            lake.read(BRONZE, batch.batch - 1).where(F.col("batch") >= batch.batch).groupBy("_file").count()
        )
        counts = {row["_file"]: row["count"] for row in collect(stored)}
        due = {each.row["path"]: each.row["records"] for each in accepted}
        if changed := due.keys() - counts:
            return changed
        assert counts == due, "bronze miscounts"
    else:
        lake.replace(BRONZE, replaced=unfinished)
    entered = [row | {"batch": number} for number, part in parts.items() for row in part]
    lake.replace(FILES, entered, replaced=unfinished)
    lake.replace(BATCHES, [_described(batch, *part) for part in parts.items()], replaced=unfinished)
    commit_log.commit(NAME, max(parts))
    if batch.batch == 1:
        log.info(
            "This first batch fixes the books to the currency EUR and the time zone %s.",
            config.settings.timezone,
        )
    # Any other step can run again if its commit is lost. This one's files may be gone from landing by then.
    lake.sync()
    return set()


def _stamped(records: DataFrame, first: Batch, batches: int) -> DataFrame:
    """Gives records their batch. They come numbered as if all were in the first."""
    records = records.withColumn("_ingested_at", F.lit(first.started_at))
    if batches == 1:
        return records.withColumn("batch", F.lit(first.batch))
    ordinal = F.col("position") - first.first_position
    batch = F.floor(ordinal / batching.PART_RECORDS) + first.batch
    position = batch * POSITIONS_PER_BATCH + ordinal % batching.PART_RECORDS
    return records.withColumns({"batch": batch, "part": batch, "position": position})


def _described(first: Batch, number: int, rows: list[Row]) -> Row:
    """A row of `batches`, from its rows of `files`."""
    kinds = sorted({row["kind"] for row in rows if row["records"] or row["taken_back"]})
    return asdict(replace(first, batch=number, kinds=kinds, records=sum(row["records"] for row in rows)))
