"""The marts' target where a BigQuery project is set. Only then is dagster-gcp imported."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from dagster_gcp import BigQueryResource
from google.cloud import bigquery

from novapay_assets.lake.store import Lake
from novapay_assets.marts.bigquery import calls
from novapay_assets.marts.bigquery.dataset import Dataset
from novapay_assets.marts.definitions import MARTS
from novapay_assets.settings import BigQuery


class EmulatedBigQueryResource(BigQueryResource):
    """dagster-gcp's resource takes no endpoint, and would look for credentials."""

    endpoint: str

    @contextmanager
    def get_client(self) -> Iterator[bigquery.Client]:
        yield calls.emulator_client(self.project, self.location, self.endpoint)


@contextmanager
def open_dataset(settings: BigQuery, lake: Lake) -> Iterator[Dataset]:
    project, location = settings.project, settings.location
    resource = (
        EmulatedBigQueryResource(project=project, location=location, endpoint=settings.endpoint)
        if settings.endpoint
        else BigQueryResource(project=project, location=location)
    )
    with calls.explained(settings), resource.get_client() as client, closing(client):
        yield Dataset(client, settings, lake, [each.mart for each in MARTS])
