"""Builds the SQL of a publication. The text has only declared names, and every value is a parameter."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from google.cloud import bigquery

from novapay_assets.lake.schema import Mart
from novapay_assets.marts.target import Staged, summed_columns

_TYPES = {"int": "INT64", "str": "STRING", "date": "DATE", "datetime": "TIMESTAMP", "Decimal": "BIGNUMERIC"}


def _name(table: bigquery.TableReference) -> str:
    return f"`{table.project}.{table.dataset_id}.{table.table_id}`"


def _figures(mart: Mart) -> list[str]:
    """Returns the SQL expressions for a mart's row count and sums."""
    return ["COUNT(*)", *(f"IFNULL(SUM(`{name}`), 0)" for name in summed_columns(mart))]


def _staged_figures(staged: Staged) -> list[int | Decimal]:
    """Returns the values that `_figures` should have, computed from the staged files."""
    names = summed_columns(staged.mart)
    parts = [
        [batch.num_rows, *(pc.sum(batch[name], min_count=0) for name in names)]
        for batch in staged.batches([staged.mart.sliced_by, *names])
    ]
    rows, *sums = zip(*parts, strict=True)
    # Add the partial sums with Arrow too, because Python's decimals round beyond 28 digits.
    return [sum(rows), *(pc.sum(pa.array(each)).as_py() for each in sums)]


@dataclass
class Script:
    """A list of SQL statements with their parameters. Each public method appends statements."""

    statements: list[str] = field(default_factory=list)
    parameters: list[Any] = field(default_factory=list)

    @property
    def text(self) -> str:
        return ";\n".join(self.statements)

    @property
    def transaction(self) -> str:
        """The statements as one transaction. If any of them fails, BigQuery rolls all of them back."""
        return f"BEGIN TRANSACTION;\n{self.text};\nCOMMIT TRANSACTION;"

    def _parameter(self, value: Any) -> str:
        """Adds a parameter with this value, and returns its placeholder."""
        name = f"p{len(self.parameters)}"
        if isinstance(value, list):
            self.parameters.append(bigquery.ArrayQueryParameter(name, _TYPES[type(value[0]).__name__], value))
        else:
            text = format(value, "f") if isinstance(value, Decimal) else value
            self.parameters.append(bigquery.ScalarQueryParameter(name, _TYPES[type(value).__name__], text))
        return f"@{name}"

    def _within(self, mart: Mart, slices: Sequence[Any] | None) -> str:
        """Returns the condition that selects these slices, or all rows if `slices` is None."""
        if slices is None:
            return "TRUE"
        # The range is what lets BigQuery skip partitions and blocks.
        by, first, last = f"`{mart.sliced_by}`", self._parameter(min(slices)), self._parameter(max(slices))
        return f"{by} BETWEEN {first} AND {last} AND {by} IN UNNEST({self._parameter(list(slices))})"

    def set_row(self, table: bigquery.TableReference, row: dict[str, Any]) -> None:
        """Makes this row the table's only row."""
        self.clear(table)
        values = ", ".join(map(self._parameter, row.values()))
        self.statements.append(f"INSERT INTO {_name(table)} ({', '.join(row)}) VALUES ({values})")

    def move_watermark(self, table: bigquery.TableReference, seen: str, row: dict[str, Any]) -> None:
        """Updates the watermark, and fails unless it still has the publication id `seen`.

        That stops a script that runs late, or runs twice.
        """
        changes = ", ".join(f"{name} = {self._parameter(value)}" for name, value in row.items())
        self.statements += [
            f"UPDATE {_name(table)} SET {changes} WHERE publication = {self._parameter(seen)}",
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
        """Replaces the slices with the rows of the table `loaded`, and asserts their count and sums."""
        mart = staged.mart
        within, columns = self._within(mart, slices), ", ".join(f"`{name}`" for name in mart.names)
        agree = " AND ".join(
            f"{figure} = {self._parameter(expected)}"
            for figure, expected in zip(_figures(mart), _staged_figures(staged), strict=True)
        )
        self.statements += [
            f"DELETE FROM {_name(table)} WHERE {within}",
            f"INSERT INTO {_name(table)} ({columns}) SELECT {columns} FROM {_name(loaded)}",
            f"ASSERT (SELECT {agree} FROM {_name(table)} WHERE {within}) "
            f"AS 'the count or a sum of {mart.name} would differ from the lake'",
        ]

    def totals(self, table: bigquery.TableReference, mart: Mart, slices: Sequence[Any] | None) -> None:
        """Selects the row count and the sums of each slice."""
        self.statements.append(
            f"SELECT `{mart.sliced_by}`, {', '.join(_figures(mart))} FROM {_name(table)} "
            f"WHERE {self._within(mart, slices)} GROUP BY 1"
        )
