"""Evaluates `on_list`: whether a value was on a list when its transaction was scored."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.lake.schema import POSITIONS_PER_BATCH, TEXT
from novapay_assets.reference.tables import LISTS
from novapay_assets.risk.features.windows import codes, micros

READ = ("list", "value", "expires_at", "removed", "batch")


@dataclass(frozen=True)
class Lists:
    """The changes to the lists that a policy uses, held in memory so that executors can search them."""

    # Rows of the `lists` table. A batch has at most one for each list and value.
    entries: pa.Table = field(default_factory=LISTS.schema.empty_table)

    def only(self, names: Collection[str]) -> "Lists":
        return Lists(self.entries.filter(pc.field("list").isin(pa.array(names, TEXT))))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the entries compressed, because they are sent inside a query of at most 128 MB."""
        packed, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_stream(packed, self.entries.schema, options=options) as writer:
            writer.write_table(self.entries)
        return _unpacked, (packed.getvalue().to_pybytes(),)

    def has(self, name: str, values: pa.Array, rows: pa.RecordBatch) -> pa.Array:
        """Returns whether each value was listed at its row's `batch` and `as_at`; null for a null value."""
        return pa.array(self.listed_in(name, values, rows) > 0, mask=np.asarray(values.is_null()))

    def listed_in(self, name: str, values: pa.Array, rows: pa.RecordBatch) -> np.ndarray:
        """Returns the batch of the entry that lists each value for its row, or 0 where there is none."""
        if not len(own := self.entries.filter(pc.field("list") == name)):
            return np.zeros(len(values), np.int64)
        (entries,) = own.combine_chunks().to_batches()
        normalised = pc.utf8_lower(pc.utf8_trim_whitespace(values))
        wanted, listed = (codes(each, normalised.unique()) for each in (normalised, entries["value"]))
        # The value and the batch are packed into one sorted number, so one search finds the latest entry that
        # was known to each row.
        known = listed * POSITIONS_PER_BATCH + entries["batch"].to_numpy()
        order = known.argsort()
        after = known[order].searchsorted(wanted * POSITIONS_PER_BATCH + rows["batch"].to_numpy(), "right")
        last = order[after - 1]
        has_ended = pc.less_equal(entries["expires_at"].take(last).cast(pa.int64()), micros(rows["as_at"]))
        is_off = pc.or_(entries["removed"].take(last), has_ended.fill_null(False))
        is_listed = (after > 0) & (wanted >= 0) & (listed[last] == wanted) & ~np.asarray(is_off)
        return entries["batch"].to_numpy()[last] * is_listed


def _unpacked(packed: bytes) -> Lists:
    return Lists(pa.ipc.open_stream(packed).read_all())
