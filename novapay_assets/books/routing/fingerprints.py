"""Tells a resend from a conflict, also where the reader or its columns have changed since the booking."""

from collections import defaultdict
from collections.abc import Mapping
from functools import reduce
from operator import or_

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from novapay_assets.books import defaults
from novapay_assets.ingestion.cards import detection
from novapay_assets.ingestion.tables import BRONZE, ID, TRANSACTION, TRANSACTION_VALUES
from novapay_assets.ingestion.values.texts import NO_WIDTH, ODD_SPACE, WRAPPED
from novapay_assets.lake.batches import Batch
from novapay_assets.lake.engine.frames import collect
from novapay_assets.lake.schema import POSITIONS_PER_BATCH, TEXT, TIME
from novapay_assets.lake.snapshot import Snapshot

# These enter the hash by their place, and all others by name. Silver stores the hash, so this cannot change.
_POSITIONAL = (
    *("transaction_id", "amount", "currency", "transaction_date", "customer_id", "merchant_id"),
    *("merchant_name", "type", "status", "country", "channel", "original_transaction_id"),
)
_CARD = "([0-9][^0-9]{0,3}){13}"


def _text(value: Column, field: pa.Field) -> Column:
    return (F.unix_micros(value) if field.type == TIME else value).cast("string")


def digest(transaction: str, instead: Mapping[str, Column] | None = None) -> Column:
    """A hash of a transaction's values as parsed."""
    values = {name: F.col(f"{transaction}.{name}") for name in TRANSACTION.names} | dict(instead or {})
    # A default that is spelled out, such as a fee of 0, is the same as none.
    for name, usual in defaults.usual(values.__getitem__).items():
        values[name] = F.when(~values[name].eqNullSafe(usual), values[name])
    texts = {field.name: _text(values[field.name], field) for field in TRANSACTION_VALUES}
    first = [F.coalesce(texts.pop(name), F.lit("")) for name in _POSITIONAL]
    # A later column counts only where it has a value, so that adding one changes no stored hash.
    later = [F.concat(F.lit(f"{name}="), texts[name]) for name in sorted(texts)]
    return F.xxhash64(F.concat_ws("\x1f", *first, *later))


def fingerprint(transaction: str) -> Column:
    """Tells a resend without reading the past's values.

    A provider's reports give one row with different references, and a payout with different dates. So rows
    of a layout are the same if they move the same money in the same minute.
    """
    get = defaults.in_struct(transaction)
    minute = F.when(get("type") != "payout", F.floor(F.unix_seconds(get("transaction_date")) / 60))
    money = (*map(get, ("type", "status", "amount", "currency")), *defaults.filled(get).values())
    by_money = F.xxhash64(*money, minute, get("transaction_id"))
    return F.when(get("layout").isNull(), digest(transaction)).otherwise(by_money)


def _is_same_text(old: Column, new: Column) -> Column:
    """Whether a booked text is the new one, but for what the reader cleans away or hides."""
    unwrapped = F.regexp_replace(old, WRAPPED, "$1")
    cleaned = F.regexp_replace(F.regexp_replace(unwrapped, ODD_SPACE, " "), NO_WIDTH, "")
    # Only the key could tell whether a token is of that very card, and no result may depend on a secret.
    is_hidden = new.rlike(f"^{detection.TOKEN.pattern}$") | (
        F.regexp_replace(new, "[*]", "0").rlike(_CARD) & new.contains("*")
    )
    return (cleaned == new) | (is_hidden & old.rlike(_CARD))


def _is_among(bookings: Mapping[str, list[int]]) -> Column:
    """`bookings` has the numbers of their batches, by feed."""
    each = ((F.col("feed") == feed) & F.col("old_batch").isin(batches) for feed, batches in bookings.items())
    return reduce(or_, each, F.lit(False))


def _as_read_then(batches: list[Batch]) -> dict[str, Column]:
    """The values that an older reader would have given a record in place of today's."""
    values = {}
    for field in TRANSACTION_VALUES:
        if unaware := [batch.batch for batch in batches if field.name not in batch.columns]:
            values[field.name] = F.when(~F.col("old_batch").isin(unaware), F.col(f"transaction.{field.name}"))
        elif field.type == TEXT:
            old, new = F.col(f"old.{field.name}"), F.col(f"transaction.{field.name}")
            values[field.name] = F.when(_is_same_text(old, new), old).otherwise(new)
    return values


def resends_of_older(
    past: Snapshot, batch: Batch, records: DataFrame, contested: DataFrame
) -> DataFrame | None:
    """The `position` of each keyed record that repeats a booking which another reader made.

    None if no record has the id of such a booking.
    """
    if batch.reader_since == 1:
        return None
    position = F.col("booked_position")
    older = contested.where(position < batch.reader_since * POSITIONS_PER_BATCH)
    found = collect(older.select("feed", F.floor(position / POSITIONS_PER_BATCH).alias("batch")).distinct())
    if not found:
        return None
    batches = {number: past.commit_log.batch(number) for number in sorted({row["batch"] for row in found})}
    # Under other settings the same line is meant to give other values.
    same_settings = defaultdict(list)
    for row in found:
        if batch.config.reads_like(batches[row["batch"]].config, row["feed"]):
            same_settings[row["feed"]].append(row["batch"])

    bronze = past.upto(BRONZE).where(F.col("batch").isin(list(batches)))
    booked = older.select(*ID, "booked", "booked_position").join(
        bronze.select(
            F.col("position").alias("booked_position"),
            F.col("batch").alias("old_batch"),
            F.col("raw").alias("old_raw"),
            F.col("transaction").alias("old"),
        ),
        "booked_position",
        "inner",
    )
    has_same_values = digest("transaction", _as_read_then(list(batches.values()))) == F.col("booked")
    # A booking that was fixed no longer has the values of its line.
    is_same_line = (F.col("raw") == F.col("old_raw")) & (fingerprint("old") == F.col("booked"))
    repeats = booked.join(records, ID, "inner").where(
        has_same_values | (is_same_line & _is_among(same_settings))
    )
    return past.lake.compute_once(repeats.select("position"))
