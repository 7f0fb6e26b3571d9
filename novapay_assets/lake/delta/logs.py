"""The logs of a lake's Delta tables: making, opening and adding to them."""

import time
from collections.abc import Callable

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema
from deltalake.exceptions import CommitFailedError

from novapay_assets.errors import NovapayError
from novapay_assets.lake.delta import damage, data_files, shapes
from novapay_assets.lake.delta.data_files import Action
from novapay_assets.lake.schema import Table
from novapay_assets.lake.storage.folders import Folder

# All the other tables can be made again from these.
SOURCES = ("batches", "commits", "files", "bronze")
# Every Delta commit of ours carries this, so that another writer's stands out.
SIGNATURE = "novapay"
SIGNED = CommitProperties(custom_metadata={"userMetadata": SIGNATURE})
# Such a commit fails if the table has moved on since it was last opened.
IF_UNCHANGED = CommitProperties(SIGNED.custom_metadata, max_commit_retries=0)
_TRIES = 50
# Upkeep deletes a merged file after an hour, so a long command must learn of the merge before then.
_FRESH_SECONDS = 300


def create_table(url: str, table: Table) -> None:
    """By path, at protocol (1, 2), which every engine can write."""
    DeltaTable.create(
        url,
        pa.schema(table.stored),
        mode="ignore",
        description=table.description,
        configuration={
            "delta.dataSkippingStatsColumns": ",".join(data_files.indexed(table)),
            # Upkeep cuts the log and deletes files. So no write looks, and checkpoints stay small.
            "delta.enableExpiredLogCleanup": "false",
            "delta.deletedFileRetentionDuration": "interval 5 minutes",
        },
        commit_properties=SIGNED,
    )


def widen(delta: DeltaTable, table: Table) -> None:
    """Adds the declared columns that the stored table lacks. No file is rewritten."""
    if added := shapes.lacking(table.stored, shapes.stored_schema(delta)):
        delta.alter.add_columns(Schema.from_arrow(pa.schema(added)).fields, commit_properties=SIGNED)


def remedy(name: str) -> str:
    if name in SOURCES:
        return "Restore the lake from a backup."
    return "`novapay rebuild` makes it again from bronze."


class Logs:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.opened: dict[str, DeltaTable] = {}
        # When each was last known to be up to date. None until `ask_once_more`: every `open` then asks.
        self._current: dict[str, float] | None = None

    def ask_once_more(self) -> None:
        """Each log is asked for news when it is next needed, and after that only once it was added to."""
        self._current = {}

    def expect_news(self, name: str) -> None:
        if self._current:
            self._current.pop(name, None)

    def open(self, name: str) -> DeltaTable:
        asked_at = (self._current or {}).get(name)
        if name not in self.opened:
            self.opened[name] = self._open_anew(name)
        elif asked_at is None or time.monotonic() - asked_at > _FRESH_SECONDS:
            self.opened[name].update_incremental()
        else:
            return self.opened[name]
        if self._current is not None:
            self._current[name] = time.monotonic()
        return self.opened[name]

    def _open_anew(self, name: str) -> DeltaTable:
        opened = damage.open_table(self._folder, name, remedy(name))
        protocol = opened.protocol()
        if protocol.min_reader_version > 1 or protocol.min_writer_version > 2:
            raise NovapayError(
                f"{self._folder.url}/{name} was upgraded past Delta protocol (1, 2), so not every engine can "
                "write it. Drop the feature that was turned on, or restore the table from a backup."
            )
        return opened

    def commit(
        self, name: str, actions_on: Callable[[DeltaTable], list[Action] | None], confirm: Callable[[], None]
    ) -> None:
        """Adds a version, unless the actions are None. `confirm` raises if the lock was lost.

        It is called after the table's version is read, and only the next version is written. So a writer that
        freezes in between, and loses its lock, finds that version taken: see `Lake._fence`.
        """
        for tries_left in reversed(range(_TRIES)):
            delta = self.open(name)
            if (actions := actions_on(delta)) is None:
                return
            confirm()
            try:
                delta.create_write_transaction(
                    actions, "append", delta.schema(), commit_properties=IF_UNCHANGED
                )
                return
            except CommitFailedError:
                # A request that is sent again, after its answer was lost, finds its own version there.
                delta.update_incremental()
                if data_files.has_any(delta, actions):
                    return
                if not tries_left:
                    raise
            finally:
                self.expect_news(name)
