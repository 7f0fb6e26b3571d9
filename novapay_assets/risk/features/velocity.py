"""Features from the customer's own earlier transactions."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.lake.schema import EUROS
from novapay_assets.risk.features import exact_integers
from novapay_assets.risk.features.windows import DAY, HOUR, Line, Spans, codes, micros
from novapay_assets.risk.tables import MEASURE

SMALL_EUR = Decimal(5)
# An amount is unusually large from LARGE_MULTIPLE times the mean of at least HABIT_COUNT transactions.
LARGE_MULTIPLE = 3
HABIT_COUNT = 3
# What these features read of an earlier transaction.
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


def _true(truth: pa.Array) -> np.ndarray:
    return np.asarray(truth.fill_null(False))


def _against_habit(line: Line, month: Spans, amounts: pa.Array) -> dict[str, pa.Array]:
    count = month.of(np.asarray(amounts.is_valid())).count()
    # The mean is rounded to the cent, half away from zero.
    mean = (month.total(exact_integers.digits(amounts)) + count // 2) // np.maximum(count, 1)
    own = line.rows["amount_eur"]
    comparable = np.asarray(own.is_valid()) & (mean > 0)
    multiple = exact_integers.times(exact_integers.digits(own), exact_integers.whole(100)) // np.maximum(
        mean, 1
    )
    return {
        "customer_mean_30d": exact_integers.decimals(mean, count > 0, EUROS),
        "amount_to_mean": exact_integers.decimals(multiple, comparable, MEASURE),
        "is_large": pa.array(comparable & (count >= HABIT_COUNT) & (multiple >= 100 * LARGE_MULTIPLE)),
    }


def _variety(
    line: Line, month: Spans, day: Spans, past: pa.RecordBatch, name: str
) -> tuple[pa.Array, pa.Array]:
    """A column's distinct values in the day before, and whether the transaction's own is new in a month."""
    encoded = past[name].dictionary_encode()
    kinds = encoded.indices.fill_null(-1).to_numpy().astype(np.int64)
    wanted = codes(line.rows[name], encoded.dictionary)
    is_new = (wanted < 0) | (month.count_of(kinds, wanted) == 0)
    unknown = np.asarray(line.rows[name].is_null())
    return pa.array(day.distinct(kinds)), pa.array(is_new, mask=unknown)


def habits(new: pa.RecordBatch, stored: pa.Table) -> tuple[pa.RecordBatch, dict[str, pa.Array]]:
    """The new transactions, reordered, and their features. An earlier new one is history to a later one."""
    line = Line(new, "customer")
    counted = pc.not_equal(line.rows["role"], "repeat")
    earlier = stored.select(READ)
    own = line.rows.select(READ).filter(counted).cast(earlier.schema)
    past = pa.concat_batches([*earlier.to_batches(), own])
    group, time = line.groups(past), micros(past["as_at"])
    month = line.spans(past, group)
    day = line.until(month, group, time + DAY)
    hour = line.until(day, group, time + HOUR)

    found = _against_habit(line, month, past["amount_eur"])
    is_large = _true(pa.concat_arrays([*stored["is_large"].chunks, found["is_large"].filter(counted)]))
    counts = {
        "customer_count_1h": hour,
        "customer_count_24h": day,
        "customer_count_30d": month,
        "customer_large_count_24h": day.of(is_large),
        "customer_large_count_7d": line.until(month.of(is_large), group, time + 7 * DAY),
        "customer_small_count_1h": hour.where(_true(pc.less(past["amount_eur"].take(hour.fact), SMALL_EUR))),
        "customer_declines_1h": hour.where(_true(past["declined"].take(hour.fact))),
    }
    found |= {name: pa.array(spans.count()) for name, spans in counts.items()}
    found["customer_merchants_24h"], found["new_merchant"] = _variety(line, month, day, past, "merchant")
    found["customer_countries_24h"], found["new_country"] = _variety(line, month, day, past, "country")
    found["customer_minutes_since_last"] = exact_integers.decimals(
        *line.elapsed(month.largest(time), HOUR // 60), MEASURE
    )
    return line.rows, found
