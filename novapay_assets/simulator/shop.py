"""Simulates a small shop that reports its own sales on the same day. Adyen settles them a day later."""

from datetime import date

import numpy as np
import pyarrow as pa

from novapay_assets.simulator import traffic
from novapay_assets.simulator.world import COUNTRIES, World

FEED = "webshop"
_SELLS_IN = [index for index, country in enumerate(COUNTRIES) if country.code in ("FR", "GB", "US")]
# Even the smallest day's sales must cover a refund and a chargeback, or there would be no payout.
_MIN_SALES, _MIN_SALE_EUR, _MAX_SALE_EUR = 15, 15, 120


def sales(world: World, day: date) -> pa.Table:
    """Returns a day's payments in time order, and then its refunds. All are valid, so all settle."""
    rng = world.rng("shop", day.toordinal())
    start, end = world.day_bounds(day)
    count = max(_MIN_SALES, round(world.per_day / 250 * rng.uniform(0.9, 1.1)))
    customers = rng.choice(np.flatnonzero(np.isin(world.home_country, _SELLS_IN)), count)
    # Each country's busiest online merchant is the shop's storefront there.
    storefronts = np.array([first + world.online[first:].argmax() for first in world.first_merchant])
    payments = traffic.new_payments(
        count,
        second=np.sort(rng.integers(start + 7 * 3600, end - 3600, count)),
        customer=customers,
        merchant=storefronts[world.home_country[customers]],
        eur=np.minimum(
            _MIN_SALE_EUR + world.typical_eur[customers] * rng.lognormal(0, 0.45, count), _MAX_SALE_EUR
        ),
    )
    refunds = traffic.refunds_of(rng, payments, max(1, count // 70), end)
    return traffic.as_records(world, np.concatenate([payments, refunds]), f"shop{day:%Y%m%d}")
