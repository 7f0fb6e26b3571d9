"""Turns customer records into a type 2 slowly changing dimension: one row for each version of a customer.

A record may state only some attributes, and may arrive late. So each attribute gets its own history first,
and the histories are then combined into versions.
"""

from collections.abc import Callable
from functools import reduce
from operator import and_

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.folders import CUSTOMER_ATTRIBUTES
from novapay_assets.lake.engine.frames import bucketed_window

# The attributes that have their own column. All others go into the `attributes` map.
ATTRIBUTE_COLUMNS = tuple(column.name for column in CUSTOMER_ATTRIBUTES)
# Times are microseconds in this module, so that "valid from the start" is simply the smallest value.
_BEGINNING_OF_TIME = -(2**62)
# Whether the customer exists is tracked as one more attribute, under a name that no column can have.
_EXISTENCE = ""
_ATTRIBUTE_KEY = ["customer_id", "name"]


def _neighbour(shift: Callable[[str], Column], name: str, key: list[str], order: str) -> Column:
    """Returns column `name` of the adjacent row with the same `key`. `shift` is `F.lag` or `F.lead`."""
    window = bucketed_window("customer_id", *key, order)
    same_key = reduce(and_, (shift(part).over(window) == F.col(part) for part in key))
    return F.when(same_key, shift(name).over(window))


def _with_effective_time(changes: DataFrame) -> DataFrame:
    """Adds `since`, the time from which each record applies.

    That is its `effective_at`, or else its arrival. If a customer's first record has no `effective_at`, it
    applies from the beginning of time.
    """
    undated_arrival = F.when(F.col("effective_at").isNull(), F.col("arrived_at"))
    first_arrivals = changes.groupBy("customer_id").agg(
        F.min_by(undated_arrival, "position").alias("first_arrival")
    )
    # This holds for every undated row of that first file, so that the last of them wins.
    is_first = undated_arrival == F.col("first_arrival")
    since = F.when(is_first, _BEGINNING_OF_TIME).otherwise(
        F.unix_micros(F.coalesce("effective_at", "arrived_at"))
    )
    return changes.join(first_arrivals, "customer_id", "inner").withColumn("since", since)


def _attribute_changes(changes: DataFrame) -> DataFrame:
    """Returns a row for each change to each attribute of each customer. A repeated value is not a change."""
    dated = _with_effective_time(changes)
    carried_columns = ("customer_id", "since", "position")
    state = F.when(F.col("deleted"), "deleted").otherwise("present")
    stated = dated.select(*carried_columns, F.explode("attributes").alias("name", "value")).unionByName(
        dated.select(*carried_columns, F.lit(_EXISTENCE).alias("name"), state.alias("value"))
    )
    last_stated = stated.groupBy(*_ATTRIBUTE_KEY, "since").agg(F.max_by("value", "position").alias("value"))
    before = _neighbour(F.lag, "value", _ATTRIBUTE_KEY, "since")
    return last_stated.withColumn("before", before).where(~F.col("value").eqNullSafe(F.col("before")))


def _values_by_version(changed: DataFrame) -> DataFrame:
    """Returns each attribute change once for every `version` of the customer in which its value applies.

    A version starts at the latest `since` among its rows. Versions are numbered because a join on time ranges
    would compare each of a customer's values with each of that customer's versions.
    """
    numbered = changed.withColumn(
        "version", F.dense_rank().over(bucketed_window("customer_id", "customer_id", "since"))
    )
    # Customers share a window, so a plain maximum cannot find a customer's last version. Versions rise
    # through the window and only each customer's last is marked, so the running minimum from the end finds
    # it.
    is_last = _neighbour(F.lead, "version", ["customer_id"], "since").isNull()
    from_the_end = bucketed_window("customer_id", F.desc("customer_id"), F.desc("since")).rangeBetween(
        Window.unboundedPreceding, 0
    )
    with_ends = numbered.withColumn("last", F.when(is_last, F.col("version"))).withColumns(
        {
            "last": F.min("last").over(from_the_end),
            "next": _neighbour(F.lead, "version", _ATTRIBUTE_KEY, "since"),
        }
    )
    versions = F.sequence("version", F.coalesce(F.col("next") - 1, "last"))
    return with_ends.select(*_ATTRIBUTE_KEY, "value", "since", F.explode(versions).alias("version"))


def _value_of(name: str) -> Column:
    return F.max(F.when(F.col("name") == name, F.col("value")))


def intervals(changes: DataFrame) -> DataFrame:
    """Returns the rows of `customer_scd2`. A new version starts whenever any attribute changes."""
    is_extra = ~F.col("name").isin(_EXISTENCE, *ATTRIBUTE_COLUMNS) & F.col("value").isNotNull()
    extras = F.sort_array(F.collect_list(F.when(is_extra, F.struct("name", "value"))))
    versions = (
        _values_by_version(_attribute_changes(changes))
        .groupBy("customer_id", "version")
        .agg(
            F.max("since").alias("start"),
            _value_of(_EXISTENCE).alias("state"),
            *(_value_of(name).alias(name) for name in ATTRIBUTE_COLUMNS),
            extras.alias("extras"),
        )
        .withColumn("end", _neighbour(F.lead, "start", ["customer_id"], "start"))
    )
    return versions.where(F.col("state") == "present").select(
        "customer_id",
        *ATTRIBUTE_COLUMNS,
        F.map_from_entries("extras").alias("attributes"),
        F.timestamp_micros(F.nullif(F.col("start"), F.lit(_BEGINNING_OF_TIME))).alias("valid_from"),
        F.timestamp_micros("end").alias("valid_to"),
        F.col("end").isNull().alias("is_current"),
    )


def is_valid_at(moment: Column) -> Column:
    """Returns the condition that a row of `customer_scd2` is the version that was valid at `moment`."""
    started = F.col("valid_from").isNull() | (F.col("valid_from") <= moment)
    return started & (F.col("valid_to").isNull() | (moment < F.col("valid_to")))
