"""What transactions are judged against: rates, merchants and customers, as they stand on any day."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa

from novapay_assets.simulator.text import digits, joined, times, words
from novapay_assets.simulator.world import CATEGORIES, COUNTRIES, World, shop_name

USUAL_PER_EUR = {"USD": 1.1, "GBP": 0.85, "CHF": 0.95, "PLN": 4.35, "SEK": 11.2, "JPY": 165.0, "NOK": 11.5}
# Its quote always comes with the next day's file.
LATE_CURRENCY = "NOK"
_DAYS_OF_DRIFT = 250
_DAYS_BETWEEN_CHANGES = 120


def per_eur(currency: str, day: date) -> float:
    # A random walk that forgets its old steps, and so stays plausible in any year.
    rng = np.random.default_rng(list(USUAL_PER_EUR).index(currency))
    steps = rng.normal(0, 0.003, (day - date(1990, 1, 1)).days)
    return float(USUAL_PER_EUR[currency] * np.exp(steps[-_DAYS_OF_DRIFT:].sum()))


def quotes(day: date, calendar: np.busdaycalendar) -> pa.Table:
    """The quotes that arrive on a day. Every world has the same, so that worlds can share a home."""
    rows = []
    for currency in USUAL_PER_EUR:
        rate_date = day - timedelta(currency == LATE_CURRENCY)
        if np.is_busday(rate_date, busdaycal=calendar):
            quote = per_eur(currency, rate_date)
            rows.append({"currency": currency, "rate_date": str(rate_date), "per_eur": f"{quote:#.5g}"})
    return pa.Table.from_pylist(rows)


def merchants(world: World) -> pa.Table:
    return pa.table(
        {
            "merchant_id": world.merchant_ids,
            "merchant_name": world.merchant_names,
            "category": words([each.name for each in CATEGORIES], world.category),
            "country": words([each.code for each in COUNTRIES], world.merchant_country),
        }
    )


def new_merchant(world: World, day: date) -> dict[str, str]:
    """A merchant that takes payments on this day, and is announced on the next."""
    return {
        "merchant_id": f"mer_{world.id_prefix}new{day:%Y%m%d}",
        "merchant_name": shop_name(world.rng("new merchant", day.toordinal()), CATEGORIES[0]),
        "category": CATEGORIES[0].name,
        "country": COUNTRIES[0].code,
    }


def customer_snapshot(world: World, day: date) -> pa.Table:
    """Every customer, as the day begins."""
    everyone = np.arange(world.customers)
    return _customers(world, everyone, day - timedelta(1), np.full(world.customers, world.bounds(day)[0]))


def changing(world: World, day: date) -> tuple[np.ndarray, np.ndarray]:
    """The customers whose record changes on a day, and the second at which it does: before the evening."""
    who = np.arange(-day.toordinal() % _DAYS_BETWEEN_CHANGES, world.customers, _DAYS_BETWEEN_CHANGES)
    after_midnight = 1 + (world.chance("change", who, day.toordinal()) * 20 * 3600).astype(np.int64)
    return who, world.bounds(day)[0] + after_midnight


def customer_changes(world: World, day: date, since: float = -np.inf, until: float = np.inf) -> pa.Table:
    who, seconds = changing(world, day)
    due = (since < seconds) & (seconds <= until)
    return _customers(world, who[due], day, seconds[due])


def _customers(world: World, who: np.ndarray, day: date, effective: np.ndarray) -> pa.Table:
    version = (day.toordinal() + who) // _DAYS_BETWEEN_CHANGES

    def attribute(name: str, shares: dict[str, float]) -> pa.Array:
        # Each change brings a new device; one in three draws this attribute again too.
        era = (version + (world.chance(name, who) * 3).astype(np.int64)) // 3
        drawn = np.searchsorted(np.cumsum(list(shares.values()))[:-1], world.chance(name, who, era))
        return words(list(shares), drawn)

    return pa.table(
        {
            "customer_id": world.customer_ids.take(who),
            "effective_at": times(effective),
            "deleted": pa.repeat("false", len(who)),
            "country": words([each.code for each in COUNTRIES], world.home_country[who]),
            "segment": attribute("segment", {"standard": 0.75, "premium": 0.17, "business": 0.08}),
            "risk_level": attribute("risk", {"low": 0.86, "medium": 0.12, "high": 0.02}),
            "kyc_status": attribute("kyc", {"verified": 0.95, "pending": 0.03, "expired": 0.02}),
            "device_id": joined("dev_", digits((world.chance("device", who, version) * 1e8).astype(int), 8)),
        }
    )
