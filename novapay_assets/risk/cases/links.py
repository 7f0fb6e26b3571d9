"""Finds the other customers who share a card, a device or another key with a case."""

from operator import itemgetter

import pyarrow as pa
from pyspark.sql import Window
from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.engine.frames import Row, collect, is_among
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.risk.cases.grouping import PAYER_KEYS
from novapay_assets.risk.cases.history import near
from novapay_assets.risk.labels.views import with_verdicts
from novapay_assets.risk.policy import syntax
from novapay_assets.risk.policy.parsing import policy_of
from novapay_assets.risk.stored import with_keys
from novapay_assets.risk.tables import RISK_SCORES

_MAX_CUSTOMERS_PER_KEY = 10


def _keys(snapshot: Snapshot) -> dict[str, str]:
    """Returns the name of each expression that links customers: a payer's keys, and the policy's own."""
    declared = (each.by for each in policy_of(snapshot.commit_log.batch(snapshot.batch)).features.values())
    own = [by for by in declared if not {"customer_id", "merchant"} & syntax.columns(syntax.tree(by))]
    return {by: name for name, by in ({by: by for by in own} | PAYER_KEYS).items()}


def read_links(snapshot: Snapshot, rows: list[Row]) -> Row:
    """Returns the `keys` of these scores, such as their devices, and the other customers `sharing` one."""
    if not rows:
        return {"keys": [], "sharing": []}
    names, is_own = _keys(snapshot), is_among("position", {each["position"] for each in rows})
    own = snapshot.upto(RISK_SCORES).where(is_among("batch", {each["batch"] for each in rows}) & is_own)
    keys = collect(with_keys(snapshot, own, list(names)).select("by", "key").distinct())
    if not keys:
        return {"keys": [], "sharing": []}
    # Payers with no id are counted together.
    is_other = F.coalesce(F.col("customer_id") != F.lit(rows[0]["customer_id"]).cast("string"), F.lit(True))
    scores = snapshot.upto(RISK_SCORES).where(near(rows) & is_other)
    others = with_keys(snapshot, scores, sorted({each["by"] for each in keys}))
    own_ids = snapshot.lake.frame(pa.table({name: [row[name] for row in rows] for name in ID}))
    with snapshot.with_scratch() as scratch:
        shared = snapshot.lake.frame(pa.Table.from_pylist(keys)).join(others, ["by", "key"], "inner")
        once = scratch.lake.compute_once(shared.select("by", "key", "customer_id", *ID).distinct())
        once = once.join(own_ids, ID, "left_anti")
        sharers = (
            with_verdicts(snapshot, once)
            .groupBy("by", "key", "customer_id")
            .agg(F.count("*").alias("transactions"), F.count_if(F.col("verdict") == "fraud").alias("frauds"))
        )
        of_key = Window.partitionBy("by", "key")
        rank = F.row_number().over(of_key.orderBy(F.desc("frauds"), F.desc("transactions"), "customer_id"))
        ranked = sharers.withColumns({"customers_in_all": F.count("*").over(of_key), "rank": rank})
        sharing = collect(
            ranked.where(F.col("rank") <= _MAX_CUSTOMERS_PER_KEY).orderBy("key", "rank").drop("rank")
        )

    def named(found: list[Row]) -> list[Row]:
        return sorted((each | {"by": names[each["by"]]} for each in found), key=itemgetter("by", "key"))

    return {"keys": named(keys), "sharing": named(sharing)}
