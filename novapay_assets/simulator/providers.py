"""Which of the shop's, the providers' and the bank's files a day brings."""

from datetime import date

import pyarrow as pa

from novapay_assets.simulator import adyen, bank, paypal, shop
from novapay_assets.simulator.sandbox import Sandbox
from novapay_assets.simulator.text import as_quoted_csv


def put_providers(sandbox: Sandbox, day: date) -> int:
    """Lands a day's files, and counts their records. Adyen reports a day only on the next."""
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
    # A bank does not issue a day again, though a home that gains earlier days has more payouts for it.
    if day not in (known := sandbox.days()):
        sandbox.put("bank", day, ".xml", bank.statement(world, day, known | {day}))
    return records
