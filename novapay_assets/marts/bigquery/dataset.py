"""The target that keeps the marts in a BigQuery dataset.

The changed slices are first loaded into staging tables. Each has a new name, because BigQuery limits the
number of loads per table name. One transaction then advances the watermark (a one-row table with the cursor),
swaps the slices in, and asserts their counts and sums.
"""

import logging
import time
import uuid
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import timedelta
from typing import Any

from google.api_core.exceptions import GoogleAPIError, NotFound
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery
from requests import RequestException

from novapay_assets.errors import UsageError
from novapay_assets.lake.clock import now
from novapay_assets.lake.schema import COUNT, TEXT, TIME, Mart, Table, column
from novapay_assets.lake.store import Lake
from novapay_assets.marts.bigquery import calls, table_design
from novapay_assets.marts.bigquery.calls import call
from novapay_assets.marts.bigquery.script import Script
from novapay_assets.marts.origin import require_dataset_origin
from novapay_assets.marts.target import Staged, Totals, as_totals
from novapay_assets.settings import BigQuery

WATERMARK = Table(
    "novapay_watermark",
    "One row, with the last published batch. Drop this table to have them all filled again.",
    (
        column("batch", COUNT, "The last batch that the marts hold."),
        column("lake", TEXT, "The lake that they come from."),
        column("tables_created", TEXT, "When each table was created. A recreated table has lost its rows."),
        column("publication", TEXT, "The last publication's id."),
        column("sent_at", TIME, "When that publication began."),
    ),
)
# The least time between publications.
# At nine loads each, a day then uses at most 77,760 of the project's quota of 100,000.
SPACING_SECONDS = 10.0
# Staging tables expire, in case a killed run leaves one behind.
_STAGING_LIFETIME = timedelta(hours=6)

log = logging.getLogger(__name__)


class Dataset:
    """The `Target` for BigQuery. Call `cursor` before any other method, since it fetches the tables."""

    def __init__(
        self, client: bigquery.Client, settings: BigQuery, lake: Lake, marts: Sequence[Mart]
    ) -> None:
        self._client = client
        self._settings = settings
        self._lake = lake
        self._declared = (WATERMARK, *marts)
        self._reference = bigquery.DatasetReference(client.project, settings.dataset)
        # The tables' metadata and the watermark's row, as `cursor` last fetched them.
        self._tables: dict[str, bigquery.Table] = {}
        self._watermark: dict[str, Any] = {}

    def _table(self, table: Table) -> bigquery.TableReference:
        return self._reference.table(table.name)

    def _has_declared_columns(self, table: Table) -> bool:
        """Returns whether the table exists with all its declared columns and types."""
        found = self._tables.get(table.name)
        return found is not None and not table_design.mismatched_columns(table, found)

    def _origin(self) -> dict[str, Any]:
        """Returns the values that the watermark must have for its cursor to be valid."""
        created = " ".join(f"{self._tables[table.name].created:%FT%T.%f}" for table in self._declared)
        return {"lake": self._lake.identity, "tables_created": created}

    def _read_watermark(self) -> dict[str, Any]:
        # Listing a table's rows does not start a job, and is free.
        rows = calls.rows_of(self._client.list_rows, self._tables[WATERMARK.name])
        return dict(rows[0]) if len(rows) == 1 and None not in rows[0].values() else {}

    def cursor(self) -> int:
        self._tables = {}
        for table in self._declared:
            with suppress(NotFound):
                self._tables[table.name] = call(self._client.get_table, self._table(table))
        self._watermark = self._read_watermark() if self._has_declared_columns(WATERMARK) else {}
        is_valid = (
            all(map(self._has_declared_columns, self._declared))
            and self._origin().items() <= self._watermark.items()
        )
        return self._watermark["batch"] if is_valid else 0

    def stamp(self) -> str:
        if self._settings.endpoint:
            # An emulator does not update a table's metadata after DML, so assume that every table was
            # written.
            return uuid.uuid4().hex
        return str([(table.full_table_id, table.modified, table.num_rows) for table in self._tables.values()])

    def totals(self, mart: Mart, slices: Sequence[Any] | None) -> Totals:
        script = Script()
        script.totals(self._table(mart), mart, slices)
        job = calls.query(self._client, script.text, script.parameters)
        return as_totals(calls.rows_of(job.result))

    def publish(self, after: int, upto: int, marts: Sequence[Staged]) -> None:
        self._wait_for_spacing()
        if not after:
            self._prepare()
        self._remove_expiry()
        watermark = self._new_watermark(upto)
        script = Script()
        script.move_watermark(self._table(WATERMARK), self._watermark["publication"], watermark)
        with ExitStack() as cleanup:
            for staged in marts:
                table, is_full_refresh = self._table(staged.mart), staged.mart.is_full_refresh or not after
                if slices := staged.slices():
                    script.replace(
                        table, None if is_full_refresh else slices, staged, self._load(staged, cleanup)
                    )
                elif is_full_refresh:
                    script.clear(table)
            self._commit(script, watermark)
        self._watermark = watermark

    def _new_watermark(self, batch: int) -> dict[str, Any]:
        """Returns the watermark's row for a new publication up to this batch."""
        return self._origin() | {"batch": batch, "publication": uuid.uuid4().hex, "sent_at": now()}

    def _wait_for_spacing(self) -> None:
        if self._watermark.get("batch"):
            passed = max(0, (now() - self._watermark["sent_at"]).total_seconds())
            time.sleep(max(0, SPACING_SECONDS - passed))

    def _refuse_conflicts(self) -> None:
        """Raises if publishing would overwrite tables that are not this lake's, or cannot fit."""
        for table in self._declared:
            if not (found := self._tables.get(table.name)):
                continue
            name = f"{self._settings.dataset}.{table.name}"
            if table_design.LABEL not in found.labels:
                raise UsageError(
                    f"{name} was not made by NOVAPAY, and publishing would replace "
                    "its rows. Nothing was changed. Drop it, or set bigquery.dataset to another dataset."
                )
            stored = {field.name for field in found.schema}
            if retyped := [
                field.name for field in table_design.mismatched_columns(table, found) if field.name in stored
            ]:
                raise UsageError(
                    f"The column {retyped[0]} of {name} is not of the type that NOVAPAY writes. Nothing was "
                    f"changed. Run `ALTER TABLE {name} DROP COLUMN {retyped[0]}`. The next publication adds "
                    "it again and fills it; then put back any policy tag that it had."
                )
        require_dataset_origin(self._watermark, self._lake, self._settings)

    def _prepare(self) -> None:
        """Adds missing tables and columns. It never drops a mart, which would lose its access policies."""
        self._refuse_conflicts()
        if not calls.find_dataset(self._client, self._settings):
            dataset = bigquery.Dataset(self._reference)
            dataset.location = self._settings.location
            dataset.description = "NOVAPAY's marts. They move together, once reconciled."
            call(self._client.create_dataset, dataset, exists_ok=True)
        for table in self._declared:
            if table.name not in self._tables:
                call(
                    self._client.create_table,
                    table_design.table_of(table, self._table(table)),
                    exists_ok=True,
                )
                self._tables[table.name] = call(self._client.get_table, self._table(table))
        self._add_columns(WATERMARK)
        # A new column is null in the old rows. Reset the watermark before adding it, so that the marts are
        # filled again even if this run is killed.
        if not self._watermark or not all(map(self._has_declared_columns, self._declared)):
            script, first = Script(), self._new_watermark(0)
            script.set_row(self._table(WATERMARK), first)
            calls.query(self._client, script.transaction, script.parameters)
            self._watermark = first
        for table in self._declared:
            self._add_columns(table)

    def _add_columns(self, table: Table) -> None:
        found = self._tables[table.name]
        if missing := table_design.mismatched_columns(table, found):
            # Send the stored columns back unchanged, so that they keep their policy tags.
            found.schema = [*found.schema, *missing]
            self._tables[table.name] = call(self._client.update_table, found, ["schema"])

    def _remove_expiry(self) -> None:
        """Removes any expiry from the tables and their partitions.

        A new table silently inherits its dataset's default expiry, which would delete published rows.
        """
        for name, table in self._tables.items():
            if fields := table_design.clear_expiry(table):
                self._tables[name] = call(self._client.update_table, table, fields)
                log.warning("%s.%s was set to expire, and now keeps its rows.", self._settings.dataset, name)

    def _load(self, staged: Staged, cleanup: ExitStack) -> bigquery.TableReference:
        """Loads the staged rows into a new staging table, which `cleanup` will drop."""
        mart = staged.mart
        staging = bigquery.Table(
            self._reference.table(f"staged_{mart.name}_{uuid.uuid4().hex}"), table_design.schema_of(mart)
        )
        staging.expires = now() + _STAGING_LIFETIME
        call(self._client.create_table, staging, exists_ok=True)
        cleanup.callback(self._drop, staging)
        calls.load(self._client, staging, mart.schema, staged.batches())
        return staging.reference

    def _drop(self, staging: bigquery.Table) -> None:
        # One short attempt is enough, because the table expires anyway.
        with suppress(GoogleAPIError, GoogleAuthError, RequestException):
            calls.call_once(self._client.delete_table, staging, timeout=5)

    def _commit(self, script: Script, watermark: dict[str, Any]) -> None:
        """Runs the publication's transaction, which should leave `watermark` as the watermark's row."""
        try:
            calls.query(self._client, script.transaction, script.parameters)
        except GoogleAPIError:
            # A script can be reported as failed after it committed. A killed run's script may also have
            # published the same batches first. Either way, the marts are as they should be.
            found = self._read_watermark()
            is_new = found.get("publication") != self._watermark["publication"]
            if not is_new or any(found.get(key) != watermark[key] for key in ("batch", *self._origin())):
                raise
            watermark.update(found)
