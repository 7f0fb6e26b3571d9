"""A small shop that lands its own sales at once. Adyen settles them a day later."""

from datetime import date

import numpy as np
import pyarrow as pa

from novapay_assets.simulator import traffic
from novapay_assets.simulator.world import COUNTRIES, World

FEED = "webshop"
_SELLS_IN = [index for index, country in enumerate(COUNTRIES) if country.code in ("FR", "GB", "US")]
# Even the smallest day must pay for a refund and a chargeback, or there would be no payout.
_FEWEST_SALES, _CHEAPEST_EUR, _DEAREST_EUR = 15, 15, 120


def sales(world: World, day: date) -> pa.Table:
    """A day's payments in order of time, and then its refunds. None is faulty, so all of them settle."""
    rng = world.rng("shop", day.toordinal())
    start, end = world.bounds(day)
    count = max(_FEWEST_SALES, round(world.per_day / 250 * rng.uniform(0.9, 1.1)))
    who = rng.choice(np.flatnonzero(np.isin(world.home_country, _SELLS_IN)), count)
    # Each country's busiest online merchant is the shop's storefront there.
    storefronts = np.array([first + world.online[first:].argmax() for first in world.first_merchant])
    payments = traffic.new_payments(
        count,
        second=np.sort(rng.integers(start + 7 * 3600, end - 3600, count)),
        customer=who,
        merchant=storefronts[world.home_country[who]],
        eur=np.minimum(_CHEAPEST_EUR + world.usual_eur[who] * rng.lognormal(0, 0.45, count), _DEAREST_EUR),
    )
    refunds = traffic.refunds_of(rng, payments, max(1, count // 70), end)
    return traffic.as_records(world, np.concatenate([payments, refunds]), f"shop{day:%Y%m%d}")
