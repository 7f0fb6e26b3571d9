"""Computes the velocity features, which describe the customer's own earlier transactions."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.lake.schema import EUROS
from novapay_assets.risk.features import exact_integers
from novapay_assets.risk.features.windows import DAY, HOUR, SortedPartition, WindowRanges, codes, micros
from novapay_assets.risk.tables import MEASURE

SMALL_EUR = Decimal(5)
# An amount is unusually large if it is at least LARGE_MULTIPLE times the customer's mean, and that mean is of
# at least MIN_COUNT_FOR_MEAN transactions.
LARGE_MULTIPLE = 3
MIN_COUNT_FOR_MEAN = 3
# The columns that these features read from an earlier transaction.
READ = (
    "feed",
    "transaction_id",
    "customer",
    "as_at",
    "replaced_at",
    "amount_eur",
    "country",
    "declined",
    "merchant",
)


def _true(flags: pa.Array) -> np.ndarray:
    return np.asarray(flags.fill_null(False))


def _compare_with_mean(
    partition: SortedPartition, month: WindowRanges, amounts: pa.Array
) -> dict[str, pa.Array]:
    """Returns the customer's 30-day mean, the amount as a multiple of that mean, and `is_large`."""
    count = month.of(np.asarray(amounts.is_valid())).count()
    # The mean is rounded to the cent, half away from zero.
    mean = (month.total(exact_integers.digits(amounts)) + count // 2) // np.maximum(count, 1)
    own = partition.rows["amount_eur"]
    comparable = np.asarray(own.is_valid()) & (mean > 0)
    multiple = exact_integers.times(exact_integers.digits(own), exact_integers.whole(100)) // np.maximum(
        mean, 1
    )
    return {
        "customer_mean_30d": exact_integers.decimals(mean, count > 0, EUROS),
        "amount_to_mean": exact_integers.decimals(multiple, comparable, MEASURE),
        "is_large": pa.array(comparable & (count >= MIN_COUNT_FOR_MEAN) & (multiple >= 100 * LARGE_MULTIPLE)),
    }


def _distinct_and_new(
    partition: SortedPartition, month: WindowRanges, day: WindowRanges, past: pa.RecordBatch, name: str
) -> tuple[pa.Array, pa.Array]:
    """Counts a column's distinct values in 24 hours, and finds whether the row's value is new in 30 days."""
    encoded = past[name].dictionary_encode()
    kinds = encoded.indices.fill_null(-1).to_numpy().astype(np.int64)
    wanted = codes(partition.rows[name], encoded.dictionary)
    is_new = (wanted < 0) | (month.count_of(kinds, wanted) == 0)
    unknown = np.asarray(partition.rows[name].is_null())
    return pa.array(day.distinct(kinds)), pa.array(is_new, mask=unknown)


def compute(new: pa.RecordBatch, stored: pa.Table) -> tuple[pa.RecordBatch, dict[str, pa.Array]]:
    """Returns the new transactions, reordered, and their features.

    A new transaction is part of the history of the new transactions that follow it.
    """
    partition = SortedPartition(new, "customer")
    counted = pc.not_equal(partition.rows["role"], "repeat")
    earlier = stored.select(READ)
    own = partition.rows.select(READ).filter(counted).cast(earlier.schema)
    past = pa.concat_batches([*earlier.to_batches(), own])
    group, time = partition.groups(past), micros(past["as_at"])
    month = partition.ranges(past, group)
    day = partition.until(month, group, time + DAY)
    hour = partition.until(day, group, time + HOUR)

    found = _compare_with_mean(partition, month, past["amount_eur"])
    is_large = _true(pa.concat_arrays([*stored["is_large"].chunks, found["is_large"].filter(counted)]))
    counts = {
        "customer_count_1h": hour,
        "customer_count_24h": day,
        "customer_count_30d": month,
        "customer_large_count_24h": day.of(is_large),
        "customer_large_count_7d": partition.until(month.of(is_large), group, time + 7 * DAY),
        "customer_small_count_1h": hour.where(_true(pc.less(past["amount_eur"].take(hour.fact), SMALL_EUR))),
        "customer_declines_1h": hour.where(_true(past["declined"].take(hour.fact))),
    }
    found |= {name: pa.array(ranges.count()) for name, ranges in counts.items()}
    found["customer_merchants_24h"], found["new_merchant"] = _distinct_and_new(
        partition, month, day, past, "merchant"
    )
    found["customer_countries_24h"], found["new_country"] = _distinct_and_new(
        partition, month, day, past, "country"
    )
    found["customer_minutes_since_last"] = exact_integers.decimals(
        *partition.elapsed(month.largest(time), HOUR // 60), MEASURE
    )
    return partition.rows, found
