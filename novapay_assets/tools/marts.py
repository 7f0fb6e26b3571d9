"""The marts, as a tool reads them. None calls BigQuery."""

from pyspark.sql import DataFrame

from novapay_assets.delivery.warehouse import Warehouse
from novapay_assets.lake.frames import conform
from novapay_assets.settings import Home
from novapay_assets.steps import publication
from novapay_assets.steps.known import Known
from novapay_assets.steps.marts.definition import Definition


def derived_mart(known: Known, definition: Definition) -> DataFrame:
    """As it follows from what was known."""
    return conform(definition.rows(known, 0), definition.mart)


def published_mart(home: Home, known: Known, definition: Definition) -> DataFrame:
    if not home.settings.bigquery.project:
        return Warehouse(home.warehouse, known.lake).read(definition.mart)
    batch = min(known.batch, known.journal.cursor(publication.NAME))
    return derived_mart(Known(known.journal, batch), definition)


def comparable_warehouse(home: Home, known: Known) -> Warehouse | None:
    """The local marts, if there are any and they are not ahead of `known`."""
    warehouse = Warehouse(home.warehouse, known.lake)
    return None if home.settings.bigquery.project or not 0 < warehouse.cursor() <= known.batch else warehouse
