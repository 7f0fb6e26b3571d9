"""Sample files and helpers for the tests of BigQuery, Databricks and the local warehouse."""

import dagster as dg

from novapay_assets.defs.assets.marts import bigquery_marts
from novapay_assets.defs.definitions import build_definitions
from novapay_assets.defs.results import finding_of
from novapay_assets.defs.single_pass import run_once
from novapay_assets_tests.site import payment, payments

FIRST = {
    "transactions/a.csv": payments(
        payment("a", "10.10"),
        payment("b", "99999999999999.9999", at="2025-04-01T10:00:00Z", merchant="L'Été `x`", customer="c1"),
        payment("c", "8", "USD"),
        payment("d", "-1"),
    )
}
# A late payment, and the exchange rate that releases the payment `c`.
SECOND = {
    "transactions/b.csv": payments(payment("late", "16")),
    "fx/a.csv": "currency,rate_date,per_eur\nUSD,2025-03-14,3\n",
}


def run(site, files=None):
    """Lands the files and does what `novapay run` does, in this process."""
    site.land(files or {})
    return run_once(site.home)


def publish(site):
    """Materializes only the marts' asset, and returns the figures of its check."""
    result = dg.materialize(
        [bigquery_marts], resources=build_definitions(site.path).resources, raise_on_error=False
    )
    (check,) = result.get_asset_check_evaluations()
    assert result.success == check.passed
    finding = finding_of(check)
    return finding.figures | (
        {} if finding.passed else {"offenders": finding.offenders, "next": finding.remedy}
    )
