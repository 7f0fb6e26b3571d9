"""Schema evolution: reading and writing a table whose stored columns differ from the declared ones.

Columns and the fields of structs are matched by name, and a missing one is null.
"""

import hashlib
from collections.abc import Callable, Iterable

import pyarrow as pa
from deltalake import DeltaTable
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.engine.frames import null
from novapay_assets.lake.schema import Table


def stored_schema(delta: DeltaTable) -> pa.Schema:
    return pa.schema(delta.schema().to_arrow())


def _members(kind: pa.DataType) -> list[pa.Field]:
    """Returns the fields of a struct or of a list of structs. Any other type has none."""
    kind = kind.value_type if pa.types.is_list(kind) else kind
    return list(kind) if pa.types.is_struct(kind) else []


def paths(fields: Iterable[pa.Field]) -> list[str]:
    """Returns the name of each column and each nested field, in order, such as `inputs.currency`."""
    return [
        path
        for field in fields
        for path in (field.name, *(f"{field.name}.{inner}" for inner in paths(_members(field.type))))
    ]


def missing_fields(wanted: Iterable[pa.Field], given: Iterable[pa.Field]) -> list[pa.Field]:
    """Returns the fields that are in `wanted` but not in `given`, each nested inside its struct.

    A struct's existing fields are left out, because Delta refuses one whose description has changed.
    """
    kinds, found = {field.name: field.type for field in given}, []
    for field in wanted:
        if field.name not in kinds:
            found.append(field)
        elif inner := missing_fields(_members(field.type), _members(kinds[field.name])):
            kind = pa.struct(inner)
            found.append(pa.field(field.name, pa.list_(kind) if pa.types.is_list(field.type) else kind))
    return found


def columns_digest(tables: Iterable[Table]) -> str:
    """Returns a hash of the tables' column names. It reveals a new column without opening any table."""
    columns = sorted((table.name, paths(table.stored)) for table in tables)
    return hashlib.sha256(repr(columns).encode()).hexdigest()[:16]


def _aligned_value(value: Column, given: pa.DataType, wanted: pa.DataType) -> Column:
    if paths(_members(given)) == paths(_members(wanted)):
        return value
    if pa.types.is_list(wanted):
        return F.transform(value, lambda each: _aligned_value(each, given.value_type, wanted.value_type))
    # Rebuild the struct by name. Spark casts structs by position, and Delta adds a new field at the end.
    return F.when(value.isNotNull(), F.struct(*_aligned_columns(value.getField, given, wanted)))


def _aligned_columns(
    get: Callable[[str], Column], given: Iterable[pa.Field], wanted: Iterable[pa.Field]
) -> list[Column]:
    kinds = {field.name: field.type for field in given}
    return [
        (_aligned_value(get(f.name), kinds[f.name], f.type) if f.name in kinds else null(f.type)).alias(
            f.name
        )
        for f in wanted
    ]


def align_frame(rows: DataFrame, given: pa.Schema, wanted: pa.Schema, *extra: str) -> DataFrame:
    """Converts rows from the schema `given` to the schema `wanted`, and keeps the `extra` columns.

    The caller passes `given`, because asking the engine for a frame's schema would cost a query.
    """
    return (
        rows
        if paths(given) == paths(wanted)
        else rows.select(*_aligned_columns(F.col, given, wanted), *extra)
    )


def align_arrow(rows: pa.Table, wanted: pa.Schema) -> pa.Table:
    """Converts Arrow rows to the schema `wanted`. Arrow's cast matches a struct's fields by name."""
    for field in wanted:
        if field.name not in rows.column_names:
            rows = rows.append_column(field, pa.nulls(len(rows), field.type))
    return rows.select(wanted.names).cast(wanted)
