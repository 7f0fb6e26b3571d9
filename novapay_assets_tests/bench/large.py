"""Measures inputs that are large in one dimension: rows in a file, customers, or versions of one customer."""

import time
import uuid
from datetime import UTC, datetime, timedelta

from novapay_assets_tests.bench.homes import run
from novapay_assets_tests.site import HEADER

_START = datetime(2025, 1, 1, tzinfo=UTC)


def _run_on(site, name, header, lines):
    with (site.path / "landing" / name).open("w") as file:
        file.write(f"{header}\n")
        file.writelines(f"{line}\n" for line in lines)
    time.sleep(1)
    return run(site)


def one_file(site, rows):
    """Measures one file with a month's payments by 200,000 customers, with random ids."""
    first = int(_START.timestamp())
    lines = (
        f"{uuid.uuid4()},{n % 9973 / 100:.2f},EUR,{first + n * 30 * 86_400 // rows},"
        f"Shop {n % 997},c{n * 7919 % 200_000}"
        for n in range(rows)
    )
    return _run_on(site, "transactions/all.csv", HEADER, lines)


def one_changed(site, customers):
    """Returns the cost of changing one customer, and the share of `customer_scd2` that was rewritten."""
    header, table = "customer_id,country,email", site.path / "lake/customer_scd2"
    _run_on(site, "customers/all.csv", header, (f"c{n},FR,c{n}@example.org" for n in range(customers)))
    before = {file: file.stat().st_size for file in table.glob("*.parquet")}
    cost = _run_on(site, "customers/one.csv", header, ["c7,DE,c7@example.org"])
    written = sum(file.stat().st_size for file in table.glob("*.parquet") if file not in before)
    return cost, written / sum(before.values())


def versions_of_one(site, versions):
    lines = (f"c,{_START + timedelta(minutes=n):%FT%TZ},FR,visit {n}" for n in range(versions))
    return _run_on(site, "customers/one.csv", "customer_id,effective_at,country,last_page", lines)
