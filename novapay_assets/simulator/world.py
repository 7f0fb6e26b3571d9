"""The simulated customers and merchants.

They depend only on the seed and the daily volume, so any day can be simulated without the days before it.
"""

import hashlib
import zlib
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from novapay_assets.errors import UsageError

DEFAULT_PER_DAY, MAX_PER_DAY = 70_000, 2_000_000


class Country(NamedTuple):
    code: str
    currency: str
    share: float


class Category(NamedTuple):
    name: str
    share: float
    price: float  # A multiple of the customer's typical amount.
    online: bool
    name_suffixes: tuple[str, ...]


COUNTRIES = (
    Country("FR", "EUR", 0.44),
    Country("DE", "EUR", 0.12),
    Country("ES", "EUR", 0.08),
    Country("IT", "EUR", 0.07),
    Country("GB", "GBP", 0.08),
    Country("US", "USD", 0.07),
    Country("CH", "CHF", 0.04),
    Country("PL", "PLN", 0.04),
    Country("SE", "SEK", 0.03),
    Country("JP", "JPY", 0.03),
)
CATEGORIES = (
    Category("groceries", 0.24, 1.0, False, ("Market", "Grocers", "Épicerie")),
    Category("restaurants", 0.18, 0.8, False, ("Bistro", "Café", "Trattoria")),
    Category("fuel", 0.08, 1.4, False, ("Fuel", "Service Station")),
    Category("health", 0.06, 0.7, False, ("Pharmacy", "Opticians")),
    Category("transport", 0.09, 0.4, False, ("Taxis", "Parking", "Cycles")),
    Category("clothing", 0.12, 1.4, True, ("Outfitters", "Shoes", "& Daughters")),
    Category("digital", 0.12, 0.4, True, ("Games", "Music", "Books")),
    Category("electronics", 0.06, 2.0, True, ("Electronics", "Audio")),
    Category("travel", 0.05, 2.5, True, ("Travel", "Hotels")),
)
_NAME_STARTS = ("Alder", "Bram", "Cor", "Dun", "Elm", "Fen", "Gal", "Hazel", "Iver", "Jun", "Kes", "Lor")
_NAME_MIDDLES = ("", "a", "en", "i", "o", "el", "ar")
_NAME_ENDS = ("brook", "court", "dale", "field", "gate", "haven", "mont", "ridge", "vale", "wick", "wood")


class World:
    """The customers and merchants of one simulation. Each is identified by its index in these arrays."""

    def __init__(self, seed: int, per_day: int, timezone: str) -> None:
        if not 1 <= per_day <= MAX_PER_DAY:
            raise UsageError(f"--per-day is {per_day:,}. Give 1 to {MAX_PER_DAY:,}.")
        self.per_day = per_day
        self.zone = ZoneInfo(timezone)
        digest = hashlib.sha256(f"{seed}/{per_day}".encode()).digest()
        self._key = int.from_bytes(digest[:8])
        # The tag is part of every id and file name, so that two worlds can share a home. It has only
        # consonants, so that it cannot spell a word.
        self.tag = "".join("bcdfghjklmnpqrstvwxz"[byte % 20] for byte in digest[8:15])
        self.id_prefix = f"{self.tag}_"
        if (seed, per_day) == (0, DEFAULT_PER_DAY):
            # People read the demo's ids, so the default world gets short ones.
            self.tag, self.id_prefix = "demo", ""
        rng = self.rng("world")
        shares = np.array([country.share for country in COUNTRIES])

        self.customers = max(300, per_day * 2 // 3)
        self.customer_ids = pa.array([f"cus_{self.id_prefix}{index}" for index in range(self.customers)])
        self.home_country = rng.choice(len(COUNTRIES), self.customers, p=shares)
        self.typical_eur = rng.lognormal(np.log(26), 0.5, self.customers)
        activity = rng.gamma(4, size=self.customers)
        self.activity = activity / activity.sum()

        # Each country's merchants are adjacent in the arrays, with the busiest first.
        self.merchants_in = np.ceil(shares * max(400, per_day // 35)).astype(np.int64)
        self.first_merchant = self.merchants_in.cumsum() - self.merchants_in
        self.merchant_country = np.repeat(np.arange(len(COUNTRIES)), self.merchants_in)
        merchants = len(self.merchant_country)
        self.merchant_ids = pa.array([f"mer_{self.id_prefix}{index}" for index in range(merchants)])
        self.category = rng.choice(len(CATEGORIES), merchants, p=[each.share for each in CATEGORIES])
        self.merchant_names = pa.array([shop_name(rng, CATEGORIES[index]) for index in self.category])
        self.price = np.array([each.price for each in CATEGORIES])[self.category]
        self.online = np.array([each.online for each in CATEGORIES])[self.category]

    def rng(self, subject: str, *numbers: int) -> np.random.Generator:
        """Returns a random generator that depends only on this world and the arguments."""
        return np.random.default_rng([self._key, zlib.crc32(subject.encode()), *numbers])

    def stable_random(self, subject: str, *numbers: Any) -> np.ndarray:
        """Returns numbers in [0, 1) that look random, but depend only on this world and the arguments."""
        state = np.array([self._key ^ zlib.crc32(subject.encode())], np.uint64)
        for number in numbers:
            # SplitMix64's mixing step.
            state = state + np.asarray(number).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
            state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            state ^= state >> np.uint64(31)
        return (state >> np.uint64(11)) / 2.0**53

    def merchant_in(self, country: np.ndarray, draw: np.ndarray) -> np.ndarray:
        """Returns a merchant in each country, chosen by a `draw` in [0, 1) that favours the busiest."""
        return self.first_merchant[country] + (draw**1.6 * self.merchants_in[country]).astype(np.int64)

    def day_bounds(self, day: date) -> tuple[int, int]:
        """Returns the Unix times at which the business day and the next one start."""
        start, end = (datetime.combine(day + timedelta(n), time(), self.zone).timestamp() for n in (0, 1))
        return int(start), int(end)


def shop_name(rng: np.random.Generator, category: Category) -> str:
    parts = (_NAME_STARTS, _NAME_MIDDLES, _NAME_ENDS, category.name_suffixes)
    start, middle, end, suffix = (part[rng.integers(len(part))] for part in parts)
    return f"{start}{middle}{end} {suffix}"


def abroad(country: np.ndarray, draw: np.ndarray) -> np.ndarray:
    """Returns a country other than `country`, chosen by a `draw` in [0, 1)."""
    return (country + 1 + (draw * (len(COUNTRIES) - 1)).astype(np.int64)) % len(COUNTRIES)
