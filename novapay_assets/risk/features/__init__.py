"""Features: what was true, and known, just before each transaction.

The engine gathers the facts that concern a batch, and deals them into buckets by customer or merchant. NumPy
works out each bucket, on the executors, several times faster than the engines' window functions.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.frames import look_up, null, spark_schema, spark_type
from novapay_assets.lake.schema import COUNT, POSITION
from novapay_assets.reference import customers
from novapay_assets.risk.features import frauds, habits
from novapay_assets.risk.features.spans import HOUR, MONTH
from novapay_assets.risk.tables import (
    CUSTOMER_FRAUD_FEATURES,
    HABIT_FEATURES,
    IS_LARGE,
    MERCHANT_FRAUD_FEATURES,
    RECORD_FEATURES,
)

_Compute = Callable[[pa.RecordBatch, pa.Table], tuple[pa.RecordBatch, dict[str, pa.Array]]]
_FROM_LABELS = (
    ("customer_id", frauds.of_customers, CUSTOMER_FRAUD_FEATURES),
    ("merchant", frauds.of_merchants, MERCHANT_FRAUD_FEATURES),
)
# What puts a new transaction in its line.
_PLACE = ("position", "role", *ID, "as_at", "replaced_at")


def _by_bucket(
    new: DataFrame, facts: DataFrame, key: str, buckets: int, compute: _Compute, added: Sequence[pa.Field]
) -> DataFrame:
    """`position` and the added columns, for each new transaction that has the key."""
    schema = pa.schema([POSITION, *added])

    def apply(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows, known = [], []
        for batch in batches:
            # Only the new have a role. Most batches are all of one side, and need no copy.
            is_new = batch["role"].is_valid()
            if is_new.true_count:
                rows.append(batch.filter(is_new))
                batch = batch.filter(pc.invert(is_new))
            known.append(batch)
        if rows:
            ordered, found = compute(pa.concat_batches(rows), pa.Table.from_batches(known))
            columns = [ordered["position"], *(found[field.name] for field in added)]
            yield pa.record_batch(columns, names=schema.names)

    both = new.where(F.col(key).isNotNull()).unionByName(facts, allowMissingColumns=True)
    # Sail's applyInArrow takes several times the time and memory of this, and its cogroup refuses nulls.
    return both.repartition(buckets, key).mapInArrow(apply, spark_schema(schema))


def versions_for(asked: DataFrame, versions: DataFrame) -> DataFrame:
    """The rows of `customer_scd2` that `with_record` can need. `asked` is `customers_of(new)`."""
    start, end = F.unix_micros("valid_from"), F.unix_micros("valid_to")
    is_near = (start.isNull() | (start <= F.col("last"))) & (end.isNull() | (end >= F.col("first") - MONTH))
    near = asked.join(versions, "customer_id", "inner").where(is_near)
    return near.select("customer_id", "valid_from", "valid_to", *customers.NAMED)


def with_record(new: DataFrame, versions: DataFrame | None) -> DataFrame:
    """Adds the features from `customer_scd2`, of which there may be none."""
    if versions is None:
        nothing = {field.name: null(field.type) for field in RECORD_FEATURES}
        return new.withColumns(nothing | {"customer_known": F.lit(False)})
    # A customer's first version is no change.
    changes = versions.where(F.col("valid_to").isNotNull()).select(
        "customer_id", F.col("valid_to").alias("valid_from"), F.unix_micros("valid_to").alias("changed_at")
    )
    described = versions.join(changes, ["customer_id", "valid_from"], "left").select(
        F.col("customer_id").alias("whose"),
        "valid_from",
        "valid_to",
        "changed_at",
        *(F.col(name).alias(f"customer_{name}") for name in customers.NAMED),
    )
    then = (F.col("customer_id") == F.col("whose")) & customers.holds_at(F.col("as_at"))
    since = F.unix_micros("as_at") - F.col("changed_at")
    hours = F.floor(since / (HOUR // 100)).cast("decimal(20, 0)") * F.lit(Decimal("0.01"))
    return described.join(new, then, "right").select(
        *new.columns,
        F.col("whose").isNotNull().alias("customer_known"),
        *(f"customer_{name}" for name in customers.NAMED),
        F.when(since <= MONTH, hours)
        .cast(spark_type(RECORD_FEATURES[-1].type))
        .alias(RECORD_FEATURES[-1].name),
    )


def customers_of(new: DataFrame) -> DataFrame:
    """Whose history the transactions need, and of which period. `customer` numbers them."""
    moment = F.unix_micros("as_at")
    has_versions = (F.col("role") != "first") | F.col("replaced_at").isNotNull()
    return new.groupBy("customer_id").agg(
        F.min("position").alias("customer"),
        F.min(moment).alias("first"),
        F.max(moment).alias("last"),
        F.max(has_versions).alias("has_versions"),
    )


def from_habits(new: DataFrame, stored: DataFrame, asked: DataFrame, buckets: int) -> DataFrame:
    """By `position`: the features from the customer's earlier transactions, stored or new, and `is_large`.

    `asked` is `customers_of(new)`.
    """
    # A month of history is the bulk of scoring, so it travels as numbers, and only as far as it is needed.
    moment = F.unix_micros("as_at")
    # An id settles a tie, and tells a transaction from its own versions.
    needs_id = (moment >= F.col("first")) | F.col("has_versions") | F.col("replaced_at").isNotNull()

    def compact(rows: DataFrame, *more: str) -> DataFrame:
        near = asked.join(rows, "customer_id", "inner").where(
            moment.between(F.col("first") - MONTH, F.col("last"))
        )
        return near.select(
            "customer",
            "as_at",
            "replaced_at",
            "amount_eur",
            *more,
            *(F.when(needs_id, F.col(name)).alias(name) for name in ID),
            *(
                F.when(F.col(name).isNotNull(), F.xxhash64(name)).alias(name)
                for name in ("merchant", "country")
            ),
            (F.col("status") == "declined").alias("declined"),
        )

    asking, past = compact(new, "position", "role"), compact(stored, IS_LARGE.name)
    return _by_bucket(asking, past, "customer", buckets, habits.habits, (*HABIT_FEATURES, IS_LARGE))


def with_habits(new: DataFrame, found: DataFrame) -> DataFrame:
    return look_up(new, found, "position").fillna({IS_LARGE.name: False})


def labelled(new: DataFrame, stored: DataFrame, labels: DataFrame) -> DataFrame:
    """The transactions of history, stored or new, once for each of their labels."""
    past = stored.select(*frauds.READ).unionByName(new.where(F.col("role") != "repeat").select(*frauds.READ))
    verdicts = labels.select(*ID, "is_fraud", "labelled_at", F.col("position").alias("label_position"))
    return verdicts.join(past, ID, "inner")


def with_frauds(featured: DataFrame, new: DataFrame, labelled: DataFrame | None, buckets: int) -> DataFrame:
    """Adds the features from labels, of which there may be none, to the `new` rows as `featured` so far."""
    for key, compute, added in _FROM_LABELS:
        values = {field.name: _without_labels(key, field) for field in added}
        if labelled:
            # Only frauds count against a customer, and few customers have one.
            known = (labelled.where("is_fraud") if key == "customer_id" else labelled).select(key).distinct()
            asking = known.join(new.select(*_PLACE, key), key, "inner")
            concerning = labelled.join(asking.select(key).distinct(), key, "left_semi")
            found = _by_bucket(asking, concerning, key, buckets, compute, added)
            featured = look_up(featured, found, "position")
            values = {name: F.coalesce(name, otherwise) for name, otherwise in values.items()}
        featured = featured.withColumns(values)
    return featured


def _without_labels(key: str, feature: pa.Field) -> Column:
    return (
        F.when(F.col(key).isNotNull(), F.lit(0).cast("long")) if feature.type == COUNT else null(feature.type)
    )
