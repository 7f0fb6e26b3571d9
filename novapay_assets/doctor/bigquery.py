"""Whether the marts can be published to BigQuery. The probes try it on a spare table."""

import uuid
from datetime import timedelta

from google.cloud import bigquery

from novapay_assets.doctor.probe import Probes, failed
from novapay_assets.errors import UsageError
from novapay_assets.lake.clock import now
from novapay_assets.lake.findings import Finding
from novapay_assets.marts.bigquery import calls
from novapay_assets.marts.bigquery.script import Script
from novapay_assets.settings import BigQuery, Home


def _found(dataset: bigquery.Dataset | None, settings: BigQuery) -> Finding:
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
            f"{name} makes its tables or partitions expire, so the marts would lose rows",
            "error",
            remedy="Remove the default expiry from the dataset, and from the marts that it already has.",
        )
    return Finding(True, f"{name} is in {dataset.location}")


def _try_writing(client: bigquery.Client, dataset: bigquery.Dataset) -> None:
    spare = bigquery.Table(
        dataset.table(f"doctor_{uuid.uuid4().hex}"), [bigquery.SchemaField("n", "INTEGER")]
    )
    spare.expires = now() + timedelta(hours=1)
    calls.call(client.create_table, spare, exists_ok=True)
    try:
        script = Script()
        script.set_row(spare.reference, {"n": 1})
        calls.query(client, script.transaction, script.parameters)
        calls.rows_of(client.list_rows, calls.call(client.get_table, spare))
    finally:
        calls.call(client.delete_table, spare, not_found_ok=True)


def probes(home: Home) -> Probes:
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
            yield name, _found(dataset, settings)

            name = "bigquery_jobs"
            calls.query(client, "SELECT 1", [])
            yield (
                name,
                Finding(True, f"jobs run in {settings.project}, through client {bigquery.__version__}"),
            )

            if dataset:
                name = "bigquery_tables"
                _try_writing(client, dataset)
                yield name, Finding(True, "a table can be made, changed in a transaction, read and dropped")
    except calls.Refusal as refusal:
        yield name, failed(refusal.found, refusal.remedy)
    except UsageError as error:
        yield name, failed(str(error), "Correct [bigquery] in novapay.toml.")
