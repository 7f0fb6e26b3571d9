"""Runs upkeep on a lake in a bucket."""

from novapay_assets.lake.delta.upkeep import housekeeping
from novapay_assets.lake.delta.upkeep.schedule import UpkeepRule, maintain
from novapay_assets.lake.store import Lake
from novapay_assets.pipeline.steps import LAKE_SCHEMA
from novapay_assets.reference.tables import LABELS


def test_upkeep_merges_files_trims_the_log_and_deletes_orphans_in_a_bucket(cloud, monkeypatch):
    for name, value in (("KEPT_VERSIONS", 1), ("LOG_GRACE_SECONDS", -60), ("FILE_GRACE_SECONDS", 0)):
        monkeypatch.setattr(housekeeping, name, value)
    lake = Lake.of(cloud.home)
    with lake.writing(LAKE_SCHEMA):
        lake.folder.write("labels/orphan.parquet", b"x")
        for batch in range(1, 7):
            lake.put(LABELS, batch, [{"transaction_id": f"t{batch}"}])
            maintain(lake.folder, batch, [UpkeepRule(LABELS, "batch", every_batches=1)], lake.delta)

    stored = [entry.key for entry in lake.folder.list("labels")]
    # One file has batches 1 to 4, and batches 5 and 6 have a file each.
    assert len([key for key in stored if key.count("/") == 1]) == 3
    assert f"labels/_delta_log/{0:020}.json" not in stored
    assert sorted(Lake.of(cloud.home).arrow(LABELS)["batch"].to_pylist()) == [1, 2, 3, 4, 5, 6]
