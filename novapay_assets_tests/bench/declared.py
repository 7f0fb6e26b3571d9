"""Measures the cost of declared features: a day's pass on a month of payments with devices and cards."""

import time
from unittest.mock import patch

import pyarrow.compute as pc

from novapay_assets.simulator import traffic
from novapay_assets_tests.bench import homes
from novapay_assets_tests.site import HEADER

NONE = 'signals.large = { when = "amount_eur > 2000", points = 70 }\n'
FIVE = f"""{NONE}
features.cards = {{ value = "count(distinct extra['card_token'])", by = "device", within = "24h" }}
features.declines = {{ value = "count(*)", by = "extra['ip']", within = "1h", where = "status = 'declined'" }}
features.spent = {{ value = "sum(amount_eur)", by = "extra['card_token']", within = "7d" }}
features.usual = {{ value = "avg(amount_eur)", by = "merchant", within = "30d" }}
features.known = {{ value = "frauds()", by = "extra['device_id']", within = "120d" }}
"""


def _with_fields():
    as_records = traffic.as_records

    def more(*given):
        records = as_records(*given)
        for name in ("device_id", "ip", "card_token"):
            records = records.append_column(
                name, pc.binary_join_element_wise(name, records["customer_id"], "-")
            )
        return records

    return patch.object(traffic, "as_records", more)


def month(site, days=31):
    """Books a month of traffic except the last day's transactions, and returns that day's files."""
    with _with_fields():
        homes.add_traffic(site, days + 1)
    landing, last = site.path / "landing", {}
    for feed in (landing / "transactions").iterdir():
        file = max(feed.iterdir())
        last[str(file.relative_to(landing))] = file.read_bytes()
        file.unlink()
    homes.run(site)
    return last


def day(site, files, policy):
    site.configure(policy=policy)
    site.land(files)
    time.sleep(1)
    return homes.run(site)


def hot_key(site, payments, listed):
    """Measures a day in which one device tries a new card each time, and each card is looked up on a list."""
    rows = (
        f"t{n},10,EUR,{1_741_910_400 + n * 86_400 // payments},Shop,c{n},one,one,card{n}\n"
        for n in range(payments)
    )
    files = {
        "transactions/day.csv": f"{HEADER},device_id,ip,card_token\n{''.join(rows)}",
        "lists/blocked.csv": "list,value\n" + "".join(f"blocked,card{n * 7}\n" for n in range(listed)),
    }
    listing = """signals.blocked = { when = "on_list('blocked', extra['card_token'])", points = 70 }"""
    return day(site, files, FIVE + listing)
