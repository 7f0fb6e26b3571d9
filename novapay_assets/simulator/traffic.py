"""Simulates payments, refunds and three patterns of fraud, before any errors are injected.

Payments are NumPy structured arrays until `as_records` turns them into the text that a provider sends.
"""

from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.values.currencies import exponents
from novapay_assets.simulator.reference import TYPICAL_PER_EUR, changing_customers
from novapay_assets.simulator.text import digits, joined, times, words
from novapay_assets.simulator.world import COUNTRIES, World, abroad

# The `reason` in a payment's label. A payment stores its index in this tuple.
LABEL_REASONS = ("confirmed by the customer", "card testing", "account takeover", "compromised merchant")
LEGITIMATE, CARD_TESTING, TAKEOVER, COMPROMISED = range(len(LABEL_REASONS))

_PAYMENT = np.dtype(
    [
        ("second", "i8"),
        ("customer", "i8"),
        ("merchant", "i8"),
        ("eur", "f8"),
        ("declined", "?"),
        ("reason", "i1"),
        # For a refund, the index of its original payment. Otherwise -1.
        ("refund_of", "i8"),
    ]
)
_VOLUME_BY_WEEKDAY = (0.95, 0.96, 0.98, 1.0, 1.08, 1.1, 0.93)
_VOLUME_BY_HOUR = np.array(
    [8, 5, 3, 2, 2, 4, 12, 28, 45, 52, 60, 72, 90, 80, 64, 62, 70, 84, 92, 80, 58, 40, 26, 15]
)
_FAVOURITE_MERCHANTS = 6
_TRIP_DAYS = 5


def new_payments(count: int, **fields: object) -> np.ndarray:
    payments = np.zeros(count, _PAYMENT)
    for name, values in {"refund_of": -1, **fields}.items():
        payments[name] = values
    return payments


def ordinary(world: World, rng: np.random.Generator, day: date, seconds: np.ndarray) -> np.ndarray:
    """Returns an everyday payment at each of `seconds`. Those at a compromised merchant count as fraud."""
    count = len(seconds)
    customers = rng.choice(world.customers, count, p=world.activity)
    home = world.home_country[customers]
    trip = (day.toordinal() + customers) // _TRIP_DAYS
    away = world.stable_random("travels", customers, trip) < 0.03
    country = np.where(away, abroad(home, world.stable_random("destination", customers, trip)), home)
    favourite = world.stable_random("favourite", customers, rng.integers(_FAVOURITE_MERCHANTS, size=count))
    merchant = world.merchant_in(country, np.where(rng.random(count) < 0.8, favourite, rng.random(count)))
    foreign_shop = rng.choice(np.flatnonzero(world.online), count)
    merchant = np.where(rng.random(count) < 0.02, foreign_shop, merchant)
    return new_payments(
        count,
        second=seconds,
        customer=customers,
        merchant=merchant,
        eur=0.5 + world.typical_eur[customers] * world.price[merchant] * rng.lognormal(0, 0.45, count),
        declined=rng.random(count) < np.where(world.online[merchant], 0.04, 0.015),
        reason=np.where(np.isin(merchant, _compromised(world, day)), COMPROMISED, LEGITIMATE),
    )


def _compromised(world: World, day: date) -> np.ndarray:
    """Returns the merchants that are compromised on `day`.

    Each week, some of the less busy merchants are compromised for two weeks. That is long enough for the
    first labels to arrive while the fraud goes on.
    """
    week, per_week = day.toordinal() // 7, max(1, world.per_day // 70_000)
    draw = world.stable_random("compromised", np.array([[week - 1], [week]]), np.arange(per_week)).ravel()
    return world.merchant_in(np.zeros(len(draw), np.int64), 0.5 + draw / 2)


def card_testing(world: World, rng: np.random.Generator, start: int, seconds: int) -> np.ndarray:
    """Returns a burst of small payments that test a stolen card, followed by one large payment."""
    count = int(rng.integers(7, 12))
    attempts = new_payments(
        count,
        second=start + np.sort(rng.choice(seconds, count, replace=False)),
        customer=rng.integers(world.customers),
        merchant=rng.choice(rng.choice(np.flatnonzero(world.online), 3), count),
        eur=rng.uniform(0.5, 3.5, count),
        declined=rng.random(count) < 0.6,
        reason=CARD_TESTING,
    )
    attempts["declined"][-2:] = False
    attempts["eur"][-1] = rng.uniform(350, 1500)
    return attempts


def takeover(world: World, rng: np.random.Generator, victim: int, start: int, seconds: int) -> np.ndarray:
    """Returns large payments abroad, by someone who has just added their device to the victim's account."""
    count = int(rng.integers(2, 5))
    foreign = world.merchant_country != world.home_country[victim]
    return new_payments(
        count,
        second=start + np.sort(rng.choice(seconds, count, replace=False)),
        customer=victim,
        merchant=rng.choice(np.flatnonzero(foreign & world.online), count),
        eur=rng.uniform(600, 2600, count),
        declined=rng.random(count) < 0.15,
        reason=TAKEOVER,
    )


def _frauds(world: World, rng: np.random.Generator, day: date) -> np.ndarray:
    start, end = world.day_bounds(day)
    bursts, takeovers = np.maximum(1, rng.poisson(world.per_day / 14_000, 2))
    cases = [card_testing(world, rng, at, 600) for at in rng.integers(start, end - 600, bursts)]
    customers, changed_at = changing_customers(world, day)
    for index in rng.permutation(len(customers))[:takeovers]:
        cases.append(
            takeover(world, rng, customers[index], changed_at[index] + rng.integers(120, 3600), 3600)
        )
    return np.concatenate(cases)


def refunds_of(rng: np.random.Generator, payments: np.ndarray, count: int, end: int) -> np.ndarray:
    """Returns up to `count` full or partial refunds of these payments, all before the time `end`."""
    # A refund is on the day of its payment, so that the original exists whichever days are simulated.
    refundable = (payments["reason"] == LEGITIMATE) & ~payments["declined"] & (payments["second"] < end - 600)
    originals = rng.permutation(np.flatnonzero(refundable))[:count]
    refunds = payments[originals]
    refunds["refund_of"] = originals
    refunds["second"] = rng.integers(refunds["second"] + 300, end)
    refunds["eur"] *= rng.choice([1, 1, 0.5, 0.25], len(refunds))
    return refunds


def whole_day(world: World, day: date) -> np.ndarray:
    """Returns a day's payments in time order, followed by its refunds."""
    rng = world.rng("day", day.toordinal())
    start, end = world.day_bounds(day)
    frauds = _frauds(world, rng, day)
    total = round(world.per_day * _VOLUME_BY_WEEKDAY[day.weekday()])
    refunds = max(1, total // 80)
    # Even the smallest day needs enough legitimate payments to show every kind of error.
    count = max(40, total - refunds - len(frauds))
    hours = rng.choice(24, count, p=_VOLUME_BY_HOUR / _VOLUME_BY_HOUR.sum()) + rng.random(count)
    seconds = start + (hours / 24 * (end - start)).astype(np.int64)
    payments = in_order(ordinary(world, rng, day, seconds), frauds)
    return np.concatenate([payments, refunds_of(rng, payments, refunds, end)])


def in_order(*parts: np.ndarray) -> np.ndarray:
    payments = np.concatenate(parts)
    return payments[np.argsort(payments["second"], kind="stable")]


def as_records(world: World, payments: np.ndarray, id_series: str) -> pa.Table:
    """Returns the payments as a provider's text columns. `id_series` keeps their ids unique."""
    merchant, refund_of = payments["merchant"].copy(), payments["refund_of"].copy()
    country = world.merchant_country[merchant]
    # The letters separate the digits of an id, so that they do not look like a card number.
    ids = joined(f"tx_{world.id_prefix}{id_series}n", digits(np.arange(len(payments)), 5))
    return pa.table(
        {
            "transaction_id": ids,
            "amount": _amounts(payments["eur"], country),
            "currency": words([each.currency for each in COUNTRIES], country),
            "transaction_date": times(payments["second"].copy()),
            "customer_id": world.customer_ids.take(payments["customer"].copy()),
            "merchant_id": world.merchant_ids.take(merchant),
            "merchant_name": world.merchant_names.take(merchant),
            "type": words(["payment", "refund"], refund_of >= 0),
            "status": words(["approved", "declined"], payments["declined"]),
            "country": words([each.code for each in COUNTRIES], country),
            "channel": words(["pos", "online"], world.online[merchant]),
            "original_transaction_id": ids.take(pa.array(refund_of, mask=refund_of < 0)),
        }
    )


def _amounts(eur: np.ndarray, country: np.ndarray) -> pa.Array:
    per_eur = np.array([TYPICAL_PER_EUR.get(each.currency, 1) for each in COUNTRIES])[country]
    has_cents = np.array([exponents()[each.currency] == 2 for each in COUNTRIES])[country]
    units, cents = np.divmod(np.round(eur * per_eur * 100).astype(np.int64), 100)
    return pc.if_else(has_cents, joined(digits(units), ".", digits(cents, 2)), digits(units))
