"""The check on exchange rates that look wrong."""

from pyspark.sql import DataFrame

from novapay_assets.checks.declaration import CheckContext, check
from novapay_assets.checks.findings import NAMED, Finding
from novapay_assets.formatting import counted, trimmed
from novapay_assets.lake.engine.frames import Row
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.reference import published_ranges
from novapay_assets.reference.views import doubted_quote_rows, doubted_quotes_at


def _describe(quote: Row) -> str:
    stated = (
        f"{trimmed(quote['per_eur'])} per euro" if quote["per_eur"] else f"{trimmed(quote['rate'])} euros"
    )
    if quote["last_rate"]:
        factor = quote["rate"] / quote["last_rate"]
        why = f"makes it worth {factor:,.4g} times what it was on {quote['last_date']}"
    else:
        why = "is far from all that the ECB has published for it, {:,} to {:,} per euro".format(
            *published_ranges.PER_EUR[quote["currency"]]
        )
    return (
        f"{quote['currency']} on {quote['rate_date']}: {stated} {why} "
        f"({quote['source']}, line {quote['_line']}, record {quote['record_id']})"
    )


def doubted_records(snapshot: Snapshot) -> DataFrame:
    return doubted_quotes_at(snapshot).select("record_id").distinct()


@check(
    step="fx_rates",
    acceptable=doubted_records,
    remedy="Land the right quote: `rate` is euros per unit, and `per_eur` units per euro. "
    "If the earlier quote is the wrong one, land that day's again. "
    "If the move is real, run `novapay accept plausible_rates RECORD`.",
)
def plausible_rates(context: CheckContext) -> Finding:
    """No quote looks inverted, or is far from its currency's last. Such a quote waits to be accepted."""
    doubted = doubted_quote_rows(context.snapshot)
    return Finding(
        passed=not doubted,
        summary=f"{counted(len(doubted), 'quote')} too implausible to take effect",
        offenders=list(map(_describe, doubted[:NAMED])),
        figures={"doubted_quotes": len(doubted)},
    )
