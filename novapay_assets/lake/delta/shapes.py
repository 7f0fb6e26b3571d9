"""Stored rows in the shape that the code declares. Columns go by name, and a missing one is null."""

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
    kind = kind.value_type if pa.types.is_list(kind) else kind
    return list(kind) if pa.types.is_struct(kind) else []


def paths(fields: Iterable[pa.Field]) -> list[str]:
    """Each column and each field of a struct, in order, as in `inputs.currency`."""
    return [
        path
        for field in fields
        for path in (field.name, *(f"{field.name}.{inner}" for inner in paths(_members(field.type))))
    ]


def lacking(wanted: Iterable[pa.Field], given: Iterable[pa.Field]) -> list[pa.Field]:
    """The new fields, inside their structs. The rest is left out, as Delta refuses a changed description."""
    kinds, found = {field.name: field.type for field in given}, []
    for field in wanted:
        if field.name not in kinds:
            found.append(field)
        elif inner := lacking(_members(field.type), _members(kinds[field.name])):
            kind = pa.struct(inner)
            found.append(pa.field(field.name, pa.list_(kind) if pa.types.is_list(field.type) else kind))
    return found


def digest(tables: Iterable[Table]) -> str:
    """A hash of all columns. It shows whether any table lacks one, with no table opened."""
    shapes = sorted((table.name, paths(table.stored)) for table in tables)
    return hashlib.sha256(repr(shapes).encode()).hexdigest()[:16]


def _value(value: Column, given: pa.DataType, wanted: pa.DataType) -> Column:
    if paths(_members(given)) == paths(_members(wanted)):
        return value
    if pa.types.is_list(wanted):
        return F.transform(value, lambda each: _value(each, given.value_type, wanted.value_type))
    # Spark casts a struct by the order of its fields, and Delta adds a new field at the end.
    return F.when(value.isNotNull(), F.struct(*_columns(value.getField, given, wanted)))


def _columns(
    get: Callable[[str], Column], given: Iterable[pa.Field], wanted: Iterable[pa.Field]
) -> list[Column]:
    kinds = {field.name: field.type for field in given}
    return [
        (_value(get(f.name), kinds[f.name], f.type) if f.name in kinds else null(f.type)).alias(f.name)
        for f in wanted
    ]


def reshaped(rows: DataFrame, given: pa.Schema, wanted: pa.Schema, *more: str) -> DataFrame:
    """`given` is the schema that the rows have. Asking the engine for it would cost a query."""
    return rows if paths(given) == paths(wanted) else rows.select(*_columns(F.col, given, wanted), *more)


def padded(rows: pa.Table, wanted: pa.Schema) -> pa.Table:
    """The same for Arrow, whose cast matches a struct's fields by name."""
    for field in wanted:
        if field.name not in rows.column_names:
            rows = rows.append_column(field, pa.nulls(len(rows), field.type))
    return rows.select(wanted.names).cast(wanted)
