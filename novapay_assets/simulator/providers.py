"""Which of the shop's and the providers' files a day brings, and what the providers pay out on it."""

from datetime import date, timedelta

import pyarrow as pa

from novapay_assets.simulator import adyen, paypal, shop
from novapay_assets.simulator.reports import Payout
from novapay_assets.simulator.sandbox import Sandbox
from novapay_assets.simulator.text import as_quoted_csv
from novapay_assets.simulator.world import World


def payouts(world: World, day: date) -> list[Payout]:
    """Those made on a day. Adyen's is for the day before, so a home lacks it unless it has that day."""
    return [adyen.batch(world, day - timedelta(1)).payout, paypal.activity(world, day).payout]


def put_providers(sandbox: Sandbox, day: date) -> int:
    """Lands a day's files, and counts their records. Only a home's latest day waits for its batch."""
    world = sandbox.world

    def put(feed: str, dated: date, rows: pa.Table) -> int:
        sandbox.put(f"transactions/{feed}", dated, ".csv", as_quoted_csv(rows))
        return len(rows)

    records = put(shop.FEED, day, shop.sales(world, day))
    records += put(paypal.FEED, day, paypal.activity(world, day).rows)
    latest = max(sandbox.days(), default=day)
    if latest < day:
        # That day may have been simulated without the shop, and its batch must find its sales.
        put(shop.FEED, latest, shop.sales(world, latest))
    if latest != day:
        batch = adyen.batch(world, min(latest, day))
        records += put(adyen.FEED, batch.payout.day, batch.rows)
    return records
