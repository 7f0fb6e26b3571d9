"""Customer history: from what records stated, to intervals."""

from collections.abc import Callable
from functools import reduce
from operator import and_

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.folders import CUSTOMER_ATTRIBUTES
from novapay_assets.lake.engine.frames import shared_window

NAMED = tuple(column.name for column in CUSTOMER_ATTRIBUTES)
# Times are microseconds here, so that "from the start" is an ordinary, smallest value.
_START = -(2**62)
# Whether the customer exists is tracked as one more attribute. No column can have this name.
_STATE = ""
_ATTRIBUTE = ["customer_id", "name"]


def _neighbour(shift: Callable[[str], Column], name: str, key: list[str], order: str) -> Column:
    """`F.lag` or `F.lead` within a key."""
    shared = shared_window("customer_id", *key, order)
    same_key = reduce(and_, (shift(part).over(shared) == F.col(part) for part in key))
    return F.when(same_key, shift(name).over(shared))


def _dated(changes: DataFrame) -> DataFrame:
    """Adds `since`: effective_at, else the arrival, but the start for a first version without one."""
    undated_arrival = F.when(F.col("effective_at").isNull(), F.col("arrived_at"))
    firsts = changes.groupBy("customer_id").agg(F.min_by(undated_arrival, "position").alias("first_arrival"))
    # The whole of that first file counts: of two undated rows in it, the last wins.
    is_first = undated_arrival == F.col("first_arrival")
    since = F.when(is_first, _START).otherwise(F.unix_micros(F.coalesce("effective_at", "arrived_at")))
    return changes.join(firsts, "customer_id", "inner").withColumn("since", since)


def _attribute_changes(changes: DataFrame) -> DataFrame:
    """Each attribute's own history. A value that is stated again is no change."""
    dated = _dated(changes)
    kept = ("customer_id", "since", "position")
    state = F.when(F.col("deleted"), "deleted").otherwise("present")
    stated = dated.select(*kept, F.explode("attributes").alias("name", "value")).unionByName(
        dated.select(*kept, F.lit(_STATE).alias("name"), state.alias("value"))
    )
    last_stated = stated.groupBy(*_ATTRIBUTE, "since").agg(F.max_by("value", "position").alias("value"))
    before = _neighbour(F.lag, "value", _ATTRIBUTE, "since")
    return last_stated.withColumn("before", before).where(~F.col("value").eqNullSafe(F.col("before")))


def _in_each_version(changed: DataFrame) -> DataFrame:
    """Each change, once for each `version` that its value holds in. The latest `since` there is its start.

    Versions are numbered, since a join on time would compare each of a customer's values with each version.
    """
    numbered = changed.withColumn(
        "version", F.dense_rank().over(shared_window("customer_id", "customer_id", "since"))
    )
    # Counted from the end, a customer's last version has the lowest number so far that is its own.
    is_last = _neighbour(F.lead, "version", ["customer_id"], "since").isNull()
    later = shared_window("customer_id", F.desc("customer_id"), F.desc("since")).rangeBetween(
        Window.unboundedPreceding, 0
    )
    ends = numbered.withColumn("last", F.when(is_last, F.col("version"))).withColumns(
        {"last": F.min("last").over(later), "next": _neighbour(F.lead, "version", _ATTRIBUTE, "since")}
    )
    versions = F.sequence("version", F.coalesce(F.col("next") - 1, "last"))
    return ends.select(*_ATTRIBUTE, "value", "since", F.explode(versions).alias("version"))


def _value_of(name: str) -> Column:
    return F.max(F.when(F.col("name") == name, F.col("value")))


def intervals(changes: DataFrame) -> DataFrame:
    """Rows of `customer_scd2`: a version starts wherever any attribute changes."""
    is_other = ~F.col("name").isin(_STATE, *NAMED) & F.col("value").isNotNull()
    others = F.sort_array(F.collect_list(F.when(is_other, F.struct("name", "value"))))
    versions = (
        _in_each_version(_attribute_changes(changes))
        .groupBy("customer_id", "version")
        .agg(
            F.max("since").alias("start"),
            _value_of(_STATE).alias("state"),
            *(_value_of(name).alias(name) for name in NAMED),
            others.alias("others"),
        )
        .withColumn("end", _neighbour(F.lead, "start", ["customer_id"], "start"))
    )
    return versions.where(F.col("state") == "present").select(
        "customer_id",
        *NAMED,
        F.map_from_entries("others").alias("attributes"),
        F.timestamp_micros(F.nullif(F.col("start"), F.lit(_START))).alias("valid_from"),
        F.timestamp_micros("end").alias("valid_to"),
        F.col("end").isNull().alias("is_current"),
    )


def holds_at(moment: Column) -> Column:
    """Whether a row of `customer_scd2` is the version of that moment."""
    started = F.col("valid_from").isNull() | (F.col("valid_from") <= moment)
    return started & (F.col("valid_to").isNull() | (moment < F.col("valid_to")))
