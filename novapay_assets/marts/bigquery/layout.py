"""A mart as a BigQuery table: its types, partitions and clusters all follow from its declaration."""

import pyarrow as pa
from google.cloud import bigquery

from novapay_assets.lake.schema import COUNT, DATE, FLAG, REAL, TEXT, TIME, Mart, Table

# Marks the tables that NOVAPAY may replace.
LABEL = "novapay"

_TYPES = {TEXT: "STRING", COUNT: "INTEGER", FLAG: "BOOLEAN", DATE: "DATE", TIME: "TIMESTAMP", REAL: "FLOAT"}
# What people filter by, the commonest first.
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
    """Without what its readers may add to it, such as policy tags."""
    return field.field_type, field.mode, [(member.name, _type_of(member)) for member in field.fields]


def unmatched(table: Table, stored: bigquery.Table) -> list[bigquery.SchemaField]:
    """The declared columns that the stored table lacks, or has with another type. It may have more."""
    types = {field.name: _type_of(field) for field in stored.schema}
    return [field for field in schema_of(table) if types.get(field.name) != _type_of(field)]


def _partitioning(mart: Mart) -> bigquery.TimePartitioning | None:
    times = [field.name for kind in (DATE, TIME) for field in mart.columns if field.type == kind]
    if not times or mart.is_whole:
        return None
    # By month, as one job may touch 4,000 partitions: a backfill with stray dates could pass that in days.
    # Clustering narrows a month down to the day.
    by = "business_date" if "business_date" in times else times[0]
    return bigquery.TimePartitioning(bigquery.TimePartitioningType.MONTH, by)


def table_of(table: Table, reference: bigquery.TableReference) -> bigquery.Table:
    made = bigquery.Table(reference, schema_of(table))
    made.description = table.description
    made.labels = {LABEL: "true"}
    if isinstance(table, Mart):
        made.time_partitioning = _partitioning(table)
        # The slice comes first, so that a publication is billed for its own slices alone.
        by = dict.fromkeys(name for name in (table.sliced_by, *_FILTERS) if name in table.names)
        made.clustering_fields = list(by)[:_MAX_CLUSTERING_COLUMNS]
    return made


def without_expiry(table: bigquery.Table) -> list[str]:
    """Clears it in this description of the table, and gives the fields to send, if it had any."""
    fields = []
    if table.expires:
        table.expires = None
        fields.append("expires")
    if (partitioning := table.time_partitioning) and partitioning.expiration_ms:
        # A patch keeps what it does not name, so the null must be sent.
        table.time_partitioning = bigquery.TimePartitioning.from_api_repr(
            partitioning.to_api_repr() | {"expirationMs": None}
        )
        fields.append("time_partitioning")
    return fields
