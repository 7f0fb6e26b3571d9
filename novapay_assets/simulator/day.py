"""One day's traffic: what each feed sends, and the labels that will follow."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.simulator import faults, traffic
from novapay_assets.simulator.text import times, words
from novapay_assets.simulator.world import World

CSV_FEED, JSON_FEED = "terminals", "webshops"
LONGEST_LABEL_DELAY_DAYS = 7
_LABELLED_SHARE_OF_HONEST = 0.02


@dataclass(frozen=True)
class Day:
    terminals: pa.Table
    webshops: pa.Table
    labels: dict[date, pa.Table]  # By the day on which they become known.
    faults: int
    frauds: int


def make_day(world: World, day: date) -> Day:
    rng = world.rng("feeds", day.toordinal())
    payments = traffic.whole_day(world, day)
    records = traffic.as_records(world, payments, f"{day:%Y%m%d}")
    fraud = payments["story"] != traffic.HONEST

    # Faults spare frauds, refunds and refunded payments, so that what names them finds them booked.
    refund = payments["refund_of"] >= 0
    # A sum of yen under a wrong currency would look like a fortune.
    spared = fraud | refund | np.asarray(pc.equal(records["currency"], "JPY"))
    spared[payments["refund_of"][refund]] = True
    sent, spoiled = faults.spoil(world, day, records, payments["second"], np.flatnonzero(~spared))

    labelled = fraud | (rng.random(len(payments)) < _LABELLED_SHARE_OF_HONEST)
    labelled[spoiled] = False

    online = pc.equal(sent["channel"], "online")
    labels = _labels(world, rng, day, payments[labelled], records.filter(labelled))
    return Day(sent.filter(pc.invert(online)), sent.filter(online), labels, len(spoiled), int(fraud.sum()))


def _labels(
    world: World, rng: np.random.Generator, day: date, payments: np.ndarray, records: pa.Table
) -> dict[date, pa.Table]:
    delays = rng.integers(2, LONGEST_LABEL_DELAY_DAYS + 1, len(payments))
    labels = {}
    for delay in np.unique(delays):
        known_on = date.fromordinal(day.toordinal() + delay)
        due = payments[delays == delay]
        labels[known_on] = pa.table(
            {
                "transaction_id": records["transaction_id"].filter(delays == delay),
                "is_fraud": words(["false", "true"], due["story"] != traffic.HONEST),
                "feed": words([CSV_FEED, JSON_FEED], world.online[due["merchant"]]),
                "labelled_at": times(rng.integers(*world.bounds(known_on), len(due))),
                "reason": words(traffic.STORIES, due["story"]),
            }
        )
    return labels
