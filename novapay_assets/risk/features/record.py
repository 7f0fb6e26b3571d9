"""Adds the features that come from the customer's and the merchant's reference records."""

from decimal import Decimal

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from novapay_assets.lake.engine.frames import look_up, null, spark_type
from novapay_assets.lake.schema import TEXT, TEXT_MAP
from novapay_assets.reference import customers
from novapay_assets.risk.features.windows import HOUR, MONTH
from novapay_assets.risk.tables import MEASURE, RECORD_FEATURES

# The attributes that an attacker replaces when taking over an account.
_CONTACT = (
    "(^|_)(e_?mail|phone|telephone|mobile|address|street|device|password|iban|bank_account)"
    "(_?(id|number|address|hash|fingerprint|(line_?)?[0-9]|(changed|updated|reset)(_at|_on)?))?$"
)
# The attributes that any visit may change, such as last_login_device, which do not count as contacts.
_PER_VISIT = "(^|_)(last|latest|login|seen|session|ip|has|is)(_|$)"


def _contact_changes(versions: DataFrame) -> DataFrame:
    """Returns when a contact detail was last replaced, for each version of a customer who replaced one."""

    def contacts(edge: str, value: str) -> DataFrame:
        stated = versions.where(F.col(edge).isNotNull()).select(
            "customer_id", F.col(edge).alias("valid_from"), F.explode("attributes").alias("name", value)
        )
        return stated.where(F.col("name").rlike(_CONTACT) & ~F.col("name").rlike(_PER_VISIT))

    key = ["customer_id", "valid_from"]
    both = contacts("valid_to", "before").join(contacts("valid_from", "after"), [*key, "name"], "inner")
    replaced = (
        both.where(F.lower("before") != F.lower("after"))
        .groupBy(*key)
        .agg(F.max(F.unix_micros("valid_from")).alias("contact_at"))
    )
    affected = versions.select(*key).join(
        replaced.select("customer_id").distinct(), "customer_id", "left_semi"
    )
    so_far = Window.partitionBy("customer_id").orderBy("valid_from").rowsBetween(Window.unboundedPreceding, 0)
    return affected.join(replaced, key, "left").withColumn("contact_at", F.max("contact_at").over(so_far))


def versions_for(customer_periods: DataFrame, versions: DataFrame) -> DataFrame:
    """Returns the rows of `customer_scd2` that `with_record` can need for the result of `customers_of`."""
    start, end = F.unix_micros("valid_from"), F.unix_micros("valid_to")
    is_near = (start.isNull() | (start <= F.col("last"))) & (end.isNull() | (end >= F.col("first") - MONTH))
    near = customer_periods.join(versions, "customer_id", "inner").where(is_near)
    return near.select("customer_id", "valid_from", "valid_to", *customers.ATTRIBUTE_COLUMNS, "attributes")


def _hours_since(moment: str) -> Column:
    since = F.unix_micros("as_at") - F.col(moment)
    hours = F.floor(since / (HOUR // 100)).cast("decimal(20, 0)") * F.lit(Decimal("0.01"))
    return F.when(since <= MONTH, hours).cast(spark_type(MEASURE))


def with_record(new: DataFrame, versions: DataFrame | None) -> DataFrame:
    """Adds the features from `customer_scd2`. `versions` is None if no customers have landed."""
    if versions is None:
        nulls = {field.name: null(field.type) for field in RECORD_FEATURES}
        return new.withColumns(
            nulls | {"customer_known": F.lit(False), "customer_attributes": null(TEXT_MAP)}
        )
    key = ["customer_id", "valid_from"]
    # A customer's first version does not count as a change.
    changes = versions.where(F.col("valid_to").isNotNull()).select(
        "customer_id", F.col("valid_to").alias("valid_from"), F.unix_micros("valid_to").alias("changed_at")
    )
    dated = look_up(versions, changes.join(_contact_changes(versions), key, "left"), key)
    named = (*customers.ATTRIBUTE_COLUMNS, "attributes")
    described = dated.select(
        F.col("customer_id").alias("record_customer_id"),
        "valid_from",
        "valid_to",
        "changed_at",
        "contact_at",
        *(F.col(name).alias(f"customer_{name}") for name in named),
    )
    is_in_effect = (F.col("customer_id") == F.col("record_customer_id")) & customers.is_valid_at(
        F.col("as_at")
    )
    return described.join(new, is_in_effect, "right").select(
        *new.columns,
        F.col("record_customer_id").isNotNull().alias("customer_known"),
        *(f"customer_{name}" for name in named),
        _hours_since("changed_at").alias("customer_hours_since_change"),
        _hours_since("contact_at").alias("customer_hours_since_contact_change"),
    )


def with_category(new: DataFrame, merchants: DataFrame | None) -> DataFrame:
    """Adds `merchant_category`. `merchants` is None if no merchants have landed."""
    if merchants is None:
        return new.withColumn("merchant_category", null(TEXT))
    return look_up(
        new, merchants.select("merchant_id", F.col("category").alias("merchant_category")), "merchant_id"
    )
