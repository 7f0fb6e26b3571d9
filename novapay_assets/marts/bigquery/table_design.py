"""Derives a BigQuery table's column types, partitioning and clustering from a mart's declaration."""

import pyarrow as pa
from google.cloud import bigquery

from novapay_assets.lake.schema import COUNT, DATE, FLAG, REAL, TEXT, TIME, Mart, Table

# The label that marks a table as created by NOVAPAY. No other table's rows are ever replaced.
LABEL = "novapay"

_TYPES = {TEXT: "STRING", COUNT: "INTEGER", FLAG: "BOOLEAN", DATE: "DATE", TIME: "TIMESTAMP", REAL: "FLOAT"}
# The columns that people filter by, with the most common first.
_FILTERS = ("business_date", "level", "status", "feed", "merchant_id", "currency", "customer_id")
_MAX_CLUSTERING_COLUMNS = 4


def _field(field: pa.Field) -> bigquery.SchemaField:
    kind, mode = field.type, "NULLABLE"
    if pa.types.is_list(kind):
        kind, mode = kind.value_type, "REPEATED"
    members = []
    if pa.types.is_struct(kind):
        name, members = "RECORD", [_field(member) for member in kind]
    elif pa.types.is_decimal(kind):
        name = "NUMERIC" if kind.scale <= 9 and kind.precision - kind.scale <= 29 else "BIGNUMERIC"
    else:
        name = _TYPES[kind]
    description = (field.metadata or {}).get(b"comment", b"").decode()
    return bigquery.SchemaField(field.name, name, mode, description=description, fields=members)


def schema_of(table: Table) -> list[bigquery.SchemaField]:
    return [_field(field) for field in table.columns]


def _type_of(field: bigquery.SchemaField) -> tuple:
    """Returns a column's type, without anything that users may have added, such as policy tags."""
    return field.field_type, field.mode, [(member.name, _type_of(member)) for member in field.fields]


def mismatched_columns(table: Table, stored: bigquery.Table) -> list[bigquery.SchemaField]:
    """Returns the declared columns that the stored table lacks or has with a different type.

    Any additional columns in the stored table are ignored.
    """
    types = {field.name: _type_of(field) for field in stored.schema}
    return [field for field in schema_of(table) if types.get(field.name) != _type_of(field)]


def _partitioning(mart: Mart) -> bigquery.TimePartitioning | None:
    times = [field.name for kind in (DATE, TIME) for field in mart.columns if field.type == kind]
    if not times or mart.is_full_refresh:
        return None
    # Partition by month, because one job may change at most 4,000 partitions, and a backfill with stray dates
    # could exceed that many days. Clustering narrows a month down to the day.
    by = "business_date" if "business_date" in times else times[0]
    return bigquery.TimePartitioning(bigquery.TimePartitioningType.MONTH, by)


def table_of(table: Table, reference: bigquery.TableReference) -> bigquery.Table:
    """Returns the definition from which the table is created in BigQuery."""
    definition = bigquery.Table(reference, schema_of(table))
    definition.description = table.description
    definition.labels = {LABEL: "true"}
    if isinstance(table, Mart):
        definition.time_partitioning = _partitioning(table)
        # Cluster by the slice column first,
        # so that a publication is billed only for the slices that it changes.
        by = dict.fromkeys(name for name in (table.sliced_by, *_FILTERS) if name in table.names)
        definition.clustering_fields = list(by)[:_MAX_CLUSTERING_COLUMNS]
    return definition


def clear_expiry(table: bigquery.Table) -> list[str]:
    """Clears any expiry in this table object, and returns the fields to send to `update_table`."""
    fields = []
    if table.expires:
        table.expires = None
        fields.append("expires")
    if (partitioning := table.time_partitioning) and partitioning.expiration_ms:
        # An update keeps whatever it does not mention, so an explicit null must be sent.
        table.time_partitioning = bigquery.TimePartitioning.from_api_repr(
            partitioning.to_api_repr() | {"expirationMs": None}
        )
        fields.append("time_partitioning")
    return fields
