"""The SQL of a publication. Only declared names are written into it: every value is a parameter."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from google.cloud import bigquery

from novapay_assets.lake.schema import Mart
from novapay_assets.marts.target import Staged, summed

_TYPES = {"int": "INT64", "str": "STRING", "date": "DATE", "datetime": "TIMESTAMP", "Decimal": "BIGNUMERIC"}


def _name(table: bigquery.TableReference) -> str:
    return f"`{table.project}.{table.dataset_id}.{table.table_id}`"


def _figures(mart: Mart) -> list[str]:
    return ["COUNT(*)", *(f"IFNULL(SUM(`{name}`), 0)" for name in summed(mart))]


def _staged_figures(staged: Staged) -> list[int | Decimal]:
    """The same figures, from the files that the engine made of the lake."""
    names = summed(staged.mart)
    parts = [
        [batch.num_rows, *(pc.sum(batch[name], min_count=0) for name in names)]
        for batch in staged.batches([staged.mart.sliced_by, *names])
    ]
    rows, *sums = zip(*parts, strict=True)
    # Arrow adds these too, as Python's decimals would round past 28 digits.
    return [sum(rows), *(pc.sum(pa.array(each)).as_py() for each in sums)]


@dataclass
class Script:
    statements: list[str] = field(default_factory=list)
    parameters: list[Any] = field(default_factory=list)

    @property
    def text(self) -> str:
        return ";\n".join(self.statements)

    @property
    def transaction(self) -> str:
        """A failed statement ends the script, and BigQuery then rolls it all back."""
        return f"BEGIN TRANSACTION;\n{self.text};\nCOMMIT TRANSACTION;"

    def _value(self, value: Any) -> str:
        name = f"p{len(self.parameters)}"
        if isinstance(value, list):
            self.parameters.append(bigquery.ArrayQueryParameter(name, _TYPES[type(value[0]).__name__], value))
        else:
            text = format(value, "f") if isinstance(value, Decimal) else value
            self.parameters.append(bigquery.ScalarQueryParameter(name, _TYPES[type(value).__name__], text))
        return f"@{name}"

    def _within(self, mart: Mart, slices: Sequence[Any] | None) -> str:
        if slices is None:
            return "TRUE"
        # The range is what lets BigQuery skip partitions and blocks.
        by, first, last = f"`{mart.sliced_by}`", self._value(min(slices)), self._value(max(slices))
        return f"{by} BETWEEN {first} AND {last} AND {by} IN UNNEST({self._value(list(slices))})"

    def set_row(self, table: bigquery.TableReference, row: dict[str, Any]) -> None:
        self.clear(table)
        values = ", ".join(map(self._value, row.values()))
        self.statements.append(f"INSERT INTO {_name(table)} ({', '.join(row)}) VALUES ({values})")

    def move_watermark(self, table: bigquery.TableReference, seen: str, row: dict[str, Any]) -> None:
        """Stops a script that comes late, or twice."""
        changes = ", ".join(f"{name} = {self._value(value)}" for name, value in row.items())
        self.statements += [
            f"UPDATE {_name(table)} SET {changes} WHERE publication = {self._value(seen)}",
            "ASSERT @@row_count = 1 AS 'another publication moved the watermark meanwhile'",
        ]

    def clear(self, table: bigquery.TableReference) -> None:
        self.statements.append(f"DELETE FROM {_name(table)} WHERE TRUE")

    def replace(
        self,
        table: bigquery.TableReference,
        slices: Sequence[Any] | None,
        staged: Staged,
        loaded: bigquery.TableReference,
    ) -> None:
        mart = staged.mart
        within, columns = self._within(mart, slices), ", ".join(f"`{name}`" for name in mart.names)
        agree = " AND ".join(
            f"{figure} = {self._value(expected)}"
            for figure, expected in zip(_figures(mart), _staged_figures(staged), strict=True)
        )
        self.statements += [
            f"DELETE FROM {_name(table)} WHERE {within}",
            f"INSERT INTO {_name(table)} ({columns}) SELECT {columns} FROM {_name(loaded)}",
            f"ASSERT (SELECT {agree} FROM {_name(table)} WHERE {within}) "
            f"AS 'the count or a sum of {mart.name} would differ from the lake'",
        ]

    def totals(self, table: bigquery.TableReference, mart: Mart, slices: Sequence[Any] | None) -> None:
        self.statements.append(
            f"SELECT `{mart.sliced_by}`, {', '.join(_figures(mart))} FROM {_name(table)} "
            f"WHERE {self._within(mart, slices)} GROUP BY 1"
        )
