"""The statistics that the driver writes to a table's log never make a reader skip a matching row."""

import pyarrow as pa
from deltalake import DeltaTable

from novapay_assets.lake.store import Lake
from novapay_assets.reference.tables import LABELS


def test_any_id_is_found_by_a_filter(site, spark):
    ids = ["\U00020bb7-1", "é" * 200, "z" * 5000, 'a"b\\c', "\U0010ffff"]
    lake = Lake.of(site.home)
    with lake.writing({"labels": [LABELS]}):
        for batch, id in enumerate(ids, 1):
            rows = [dict.fromkeys(LABELS.names) | {"transaction_id": each} for each in (id, None)]
            lake.put(LABELS, batch, rows, lake.frame(pa.Table.from_pylist(rows, LABELS.schema)))
    delta = DeltaTable(lake.location(LABELS))
    for id in ids:
        assert len(delta.to_pyarrow_table(filters=[("transaction_id", "=", id)], engine="datafusion")) == 2
