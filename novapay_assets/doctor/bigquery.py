"""Probes whether the marts can be published to BigQuery, by publishing one row to a temporary table."""

import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
from google.cloud import bigquery

from novapay_assets.checks.findings import Finding
from novapay_assets.doctor.probe import Probes, failed
from novapay_assets.errors import UsageError
from novapay_assets.lake.clock import now
from novapay_assets.lake.schema import AMOUNT, RATE, TEXT, TEXTS, TIME, Table, column
from novapay_assets.marts.bigquery import calls, table_design
from novapay_assets.marts.bigquery.script import Script
from novapay_assets.settings import BigQuery, Home

_TRIAL_TABLE = Table(
    "doctor",
    "A trial by `novapay doctor`.",
    tuple(
        column(name, kind, "A trial.")
        for name, kind in (
            ("publication", TEXT),
            ("amount", AMOUNT),
            ("rate", RATE),
            ("moment", TIME),
            ("names", TEXTS),
        )
    ),
)
_TRIAL_ROW = {
    "publication": "loaded",
    "amount": Decimal("99999999999999.9999"),
    "rate": Decimal("0.333333333333333333"),
    "moment": datetime(2025, 3, 14, 10, 0, 0, 1, UTC),
    "names": ["one", "two"],
}


def _check_dataset(dataset: bigquery.Dataset | None, settings: BigQuery) -> Finding:
    name = f"{settings.project}.{settings.dataset}"
    if not dataset:
        return Finding(
            False,
            f"there is no dataset {name}, so the permissions on it could not be tried",
            remedy=f"Create it: bq --location={settings.location} mk --dataset {settings.project}:"
            f"{settings.dataset}. Or let `novapay run` do so, with bigquery.datasets.create.",
        )
    if dataset.default_table_expiration_ms or dataset.default_partition_expiration_ms:
        return Finding(
            False,
            f"{name} makes new tables or partitions expire. Each publication must remove that from the marts",
            remedy="Remove the default expiry from the dataset, or allow bigquery.tables.update.",
        )
    return Finding(True, f"{name} is in {dataset.location}")


def _try_publishing(client: bigquery.Client, dataset: bigquery.Dataset) -> None:
    """Goes through the calls of a publication, with a value of each type that Parquet could alter."""
    trial = bigquery.Table(dataset.table(f"doctor_{uuid.uuid4().hex}"), table_design.schema_of(_TRIAL_TABLE))
    trial.expires = now() + timedelta(hours=1)
    calls.call(client.create_table, trial, exists_ok=True)
    try:
        calls.load(
            client,
            trial,
            _TRIAL_TABLE.schema,
            [pa.RecordBatch.from_pylist([_TRIAL_ROW], _TRIAL_TABLE.schema)],
        )
        script = Script()
        script.move_watermark(trial.reference, "loaded", {"publication": "changed"})
        calls.query(client, script.transaction, script.parameters)
        found = [dict(row) for row in calls.rows_of(client.list_rows, calls.call(client.get_table, trial))]
    finally:
        calls.call(client.delete_table, trial, not_found_ok=True)
    if found != [_TRIAL_ROW | {"publication": "changed"}]:
        raise calls.BigQueryError(f"a trial row came back as {found}", "Report this as a bug in NOVAPAY.")


def probes(home: Home) -> Probes:
    """Yields findings on the dataset, on running a job and on writing a table, up to the first error."""
    settings = home.settings.bigquery
    name = "bigquery_dataset"
    try:
        with calls.explained(settings):
            client = (
                calls.emulator_client(settings.project, settings.location, settings.endpoint)
                if settings.endpoint
                else bigquery.Client(settings.project, location=settings.location)
            )
            dataset = calls.find_dataset(client, settings)
            yield name, _check_dataset(dataset, settings)

            name = "bigquery_jobs"
            calls.query(client, "SELECT 1", [])
            yield (
                name,
                Finding(True, f"jobs run in {settings.project}, through client {bigquery.__version__}"),
            )

            if dataset:
                name = "bigquery_tables"
                _try_publishing(client, dataset)
                yield (
                    name,
                    Finding(
                        True,
                        "a table can be created, loaded from Parquet, changed under ASSERT, read and dropped",
                    ),
                )
    except calls.BigQueryError as refusal:
        yield name, failed(refusal.found, refusal.remedy)
    except UsageError as error:
        yield name, failed(str(error), "Correct [bigquery] in novapay.toml.")
