"""Cuts a long list into pages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

ROWS = 50


@dataclass(frozen=True)
class Page:
    rows: Any
    # The first page has the number 1.
    number: int
    total: int
    size: int = ROWS
    # The parameter of the URL that holds the number.
    parameter: str = "page"

    @classmethod
    def of(cls, rows: Sequence | pa.Table, number: int, size: int = ROWS, parameter: str = "page") -> "Page":
        """Returns that page of the rows, or the last page if there are fewer."""
        number = clamped(number, len(rows), size)
        own = rows[(number - 1) * size : number * size]
        return cls(own.to_pylist() if isinstance(own, pa.Table) else own, number, len(rows), size, parameter)

    @property
    def first(self) -> int:
        return (self.number - 1) * self.size + 1

    @property
    def last(self) -> int:
        return min(self.number * self.size, self.total)


def clamped(number: int, total: int, size: int = ROWS) -> int:
    return max(min(number, -(-total // size)), 1)
