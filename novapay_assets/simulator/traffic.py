"""Payments, honest and not, before any fault of delivery."""

from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.values.currencies import exponents
from novapay_assets.simulator.reference import USUAL_PER_EUR, changing
from novapay_assets.simulator.text import digits, joined, times, words
from novapay_assets.simulator.world import COUNTRIES, World, abroad

STORIES = ("confirmed by the customer", "card testing", "account takeover", "compromised merchant")
HONEST, CARD_TESTING, TAKEOVER, COMPROMISED = range(len(STORIES))

_PAYMENT = np.dtype(
    [
        ("second", "i8"),
        ("customer", "i8"),
        ("merchant", "i8"),
        ("eur", "f8"),
        ("declined", "?"),
        ("story", "i1"),
        # For a refund, the index of its payment; else -1.
        ("refund_of", "i8"),
    ]
)
_BY_WEEKDAY = (0.95, 0.96, 0.98, 1.0, 1.08, 1.1, 0.93)
_BY_HOUR = np.array(
    [8, 5, 3, 2, 2, 4, 12, 28, 45, 52, 60, 72, 90, 80, 64, 62, 70, 84, 92, 80, 58, 40, 26, 15]
)
_FAVOURITES = 6
_DAYS_OF_A_TRIP = 5


def new_payments(count: int, **fields: object) -> np.ndarray:
    payments = np.zeros(count, _PAYMENT)
    for name, values in {"refund_of": -1, **fields}.items():
        payments[name] = values
    return payments


def ordinary(world: World, rng: np.random.Generator, day: date, seconds: np.ndarray) -> np.ndarray:
    """Customers going about their day. Some have the bad luck to pay at a compromised merchant."""
    count = len(seconds)
    who = rng.choice(world.customers, count, p=world.activity)
    home = world.home_country[who]
    trip = (day.toordinal() + who) // _DAYS_OF_A_TRIP
    away = world.chance("travels", who, trip) < 0.03
    country = np.where(away, abroad(home, world.chance("destination", who, trip)), home)
    favourite = world.chance("favourite", who, rng.integers(_FAVOURITES, size=count))
    merchant = world.merchant_in(country, np.where(rng.random(count) < 0.8, favourite, rng.random(count)))
    foreign_shop = rng.choice(np.flatnonzero(world.online), count)
    merchant = np.where(rng.random(count) < 0.02, foreign_shop, merchant)
    return new_payments(
        count,
        second=seconds,
        customer=who,
        merchant=merchant,
        eur=0.5 + world.usual_eur[who] * world.price[merchant] * rng.lognormal(0, 0.45, count),
        declined=rng.random(count) < np.where(world.online[merchant], 0.04, 0.015),
        story=np.where(np.isin(merchant, _compromised(world, day)), COMPROMISED, HONEST),
    )


def _compromised(world: World, day: date) -> np.ndarray:
    """Each week some quieter merchants fall, for two weeks: long enough for the first labels to tell."""
    week, each_week = day.toordinal() // 7, max(1, world.per_day // 70_000)
    chance = world.chance("compromised", np.array([[week - 1], [week]]), np.arange(each_week)).ravel()
    return world.merchant_in(np.zeros(len(chance), np.int64), 0.5 + chance / 2)


def card_testing(world: World, rng: np.random.Generator, start: int, seconds: int) -> np.ndarray:
    """Small payments to see whether a stolen card works, then a large one."""
    count = int(rng.integers(7, 12))
    tries = new_payments(
        count,
        second=start + np.sort(rng.choice(seconds, count, replace=False)),
        customer=rng.integers(world.customers),
        merchant=rng.choice(rng.choice(np.flatnonzero(world.online), 3), count),
        eur=rng.uniform(0.5, 3.5, count),
        declined=rng.random(count) < 0.6,
        story=CARD_TESTING,
    )
    tries["declined"][-2:] = False
    tries["eur"][-1] = rng.uniform(350, 1500)
    return tries


def takeover(world: World, rng: np.random.Generator, victim: int, start: int, seconds: int) -> np.ndarray:
    """Large payments abroad, by someone who has just put their own device on the victim's record."""
    count = int(rng.integers(2, 5))
    foreign = world.merchant_country != world.home_country[victim]
    return new_payments(
        count,
        second=start + np.sort(rng.choice(seconds, count, replace=False)),
        customer=victim,
        merchant=rng.choice(np.flatnonzero(foreign & world.online), count),
        eur=rng.uniform(600, 2600, count),
        declined=rng.random(count) < 0.15,
        story=TAKEOVER,
    )


def _frauds(world: World, rng: np.random.Generator, day: date) -> np.ndarray:
    start, end = world.bounds(day)
    bursts, takeovers = np.maximum(1, rng.poisson(world.per_day / 14_000, 2))
    cases = [card_testing(world, rng, at, 600) for at in rng.integers(start, end - 600, bursts)]
    who, changed_at = changing(world, day)
    for index in rng.permutation(len(who))[:takeovers]:
        cases.append(takeover(world, rng, who[index], changed_at[index] + rng.integers(120, 3600), 3600))
    return np.concatenate(cases)


def refunds_of(rng: np.random.Generator, payments: np.ndarray, count: int, end: int) -> np.ndarray:
    # Of the same day's payments, so that the original is there whichever days are simulated.
    refundable = (payments["story"] == HONEST) & ~payments["declined"] & (payments["second"] < end - 600)
    originals = rng.permutation(np.flatnonzero(refundable))[:count]
    refunds = payments[originals]
    refunds["refund_of"] = originals
    refunds["second"] = rng.integers(refunds["second"] + 300, end)
    refunds["eur"] *= rng.choice([1, 1, 0.5, 0.25], len(refunds))
    return refunds


def whole_day(world: World, day: date) -> np.ndarray:
    """A day's payments in order of time, and then its refunds."""
    rng = world.rng("day", day.toordinal())
    start, end = world.bounds(day)
    frauds = _frauds(world, rng, day)
    total = round(world.per_day * _BY_WEEKDAY[day.weekday()])
    refunds = max(1, total // 80)
    # Even the smallest day has enough honest payments to show every fault.
    count = max(40, total - refunds - len(frauds))
    hours = rng.choice(24, count, p=_BY_HOUR / _BY_HOUR.sum()) + rng.random(count)
    seconds = start + (hours / 24 * (end - start)).astype(np.int64)
    payments = in_order(ordinary(world, rng, day, seconds), frauds)
    return np.concatenate([payments, refunds_of(rng, payments, refunds, end)])


def in_order(*parts: np.ndarray) -> np.ndarray:
    payments = np.concatenate(parts)
    return payments[np.argsort(payments["second"], kind="stable")]


def as_records(world: World, payments: np.ndarray, series: str) -> pa.Table:
    """The payments as a provider writes them. `series` sets their ids apart from all others."""
    merchant, refund_of = payments["merchant"].copy(), payments["refund_of"].copy()
    country = world.merchant_country[merchant]
    # The letters keep an id's digits from running together into something like a card number.
    ids = joined(f"tx_{world.id_prefix}{series}n", digits(np.arange(len(payments)), 5))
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
    per_eur = np.array([USUAL_PER_EUR.get(each.currency, 1) for each in COUNTRIES])[country]
    has_cents = np.array([exponents()[each.currency] == 2 for each in COUNTRIES])[country]
    units, cents = np.divmod(np.round(eur * per_eur * 100).astype(np.int64), 100)
    return pc.if_else(has_cents, joined(digits(units), ".", digits(cents, 2)), digits(units))
