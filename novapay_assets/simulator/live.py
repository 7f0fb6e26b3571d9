"""Traffic as it happens: small files, dated just before they land."""

import time
from collections.abc import Callable
from datetime import UTC, date, datetime
from itertools import count
from pathlib import Path
from typing import NoReturn

import numpy as np

from novapay_assets.settings import Home
from novapay_assets.simulator import reference, traffic
from novapay_assets.simulator.day import CSV_FEED
from novapay_assets.simulator.sandbox import Sandbox
from novapay_assets.simulator.text import as_csv
from novapay_assets.simulator.world import USUAL_PER_DAY, World

SECONDS_BETWEEN_FILES = 5
_FILES_BETWEEN_FRAUDS = 12
_SECONDS_OF_A_FRAUD = 30


class Live:
    """Carries on the world that `simulate` makes from the same `per_day` and `seed`."""

    def __init__(self, home: Home, *, per_day: int = USUAL_PER_DAY, seed: int = 0) -> None:
        self._world = World(seed, per_day, home.settings.timezone)
        self._sandbox = Sandbox(home, self._world)
        self._day: date | None = None
        self._changes_until = 0.0
        self.files = 0
        self.transactions = 0

    def prepare(self, moment: datetime) -> None:
        """Writes the rates, merchants and customers that a payment at `moment` needs. `drop` does so too."""
        local = moment.astimezone(self._world.zone)
        day = local.date()
        if day != self._day:
            if self._day is None or (day - self._day).days != 1:
                self._sandbox.put_opening(day)
            self._sandbox.put_morning(day)
            self._day, self._changes_until = day, 0.0
        changes = reference.customer_changes(self._world, day, self._changes_until, moment.timestamp())
        self._sandbox.put_table("customers", day, changes, f"-changes_{_stamp(moment)}")
        self._changes_until = max(self._changes_until, moment.timestamp())

    def drop(self, transactions: int, moment: datetime | None = None, *, fraud: bool = False) -> Path:
        """Lands one faultless file of payments from the seconds before `moment` (now).

        With `fraud`, one case of card testing or account takeover is added to them.
        """
        moment = moment or datetime.now(UTC)
        self.prepare(moment)
        world, now = self._world, int(moment.timestamp())
        day = moment.astimezone(world.zone).date()
        rng = world.rng("live", now, moment.microsecond)
        seconds = rng.integers(now - SECONDS_BETWEEN_FILES, now, transactions)
        parts = [traffic.ordinary(world, rng, day, seconds)]
        if fraud:
            parts.append(self._fraud(rng, day, now - _SECONDS_OF_A_FRAUD))
        records = traffic.as_records(world, traffic.in_order(*parts), _stamp(moment))
        path = self._sandbox.put(f"transactions/{CSV_FEED}", day, f"-{_stamp(moment)}.csv", as_csv(records))
        self.files += 1
        self.transactions += len(records)
        return path

    def _fraud(self, rng: np.random.Generator, day: date, start: int) -> np.ndarray:
        who, changed_at = reference.changing(self._world, day)
        just_changed = who[(start - 3600 < changed_at) & (changed_at < start)]
        if len(just_changed) and rng.random() < 0.5:
            return traffic.takeover(self._world, rng, rng.choice(just_changed), start, _SECONDS_OF_A_FRAUD)
        return traffic.card_testing(self._world, rng, start, _SECONDS_OF_A_FRAUD)

    def run(self, progress: Callable[[str], None]) -> NoReturn:
        """Lands a file every few seconds, at the day's mean rate but never empty, until interrupted."""
        per_file = self._world.per_day * SECONDS_BETWEEN_FILES / 86_400
        rng = self._world.rng("pace")
        files = count()
        while True:
            # The first fraud comes early, for whoever is watching.
            fraud = next(files) % _FILES_BETWEEN_FRAUDS == 2
            before = self.transactions
            path = self.drop(max(1, rng.poisson(per_file)), fraud=fraud)
            progress(f"{path.name}: {self.transactions - before:,} sent" + (", with a fraud" * fraud))
            time.sleep(SECONDS_BETWEEN_FILES)


def _stamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y%m%dt%H%M%Su%f}"
