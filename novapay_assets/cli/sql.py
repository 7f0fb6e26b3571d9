"""`novapay sql`: runs a read-only query."""

import click

from novapay_assets.cli.options import as_of_option, format_option, home_option, open_lake
from novapay_assets.cli.output import print_arrow


@click.command()
@click.argument("query")
@as_of_option
@format_option
@home_option
def sql(query: str, as_of: str | None, style: str) -> None:
    """Run a read-only Spark SQL query on the lake and the marts.

    \b
    novapay sql "select * from mart_daily_totals order by business_date"
    novapay sql "select open_rules, count(*) from quarantine group by 1" --as-of 12
    novapay sql "describe silver"
    """
    home, snapshot = open_lake(as_of)
    from novapay_assets.pipeline.query import run_query

    print_arrow(run_query(home, snapshot, query, published=as_of is None), style)
