"""The bank's lines and the payouts, with their checks. Nobody waits for them, so they follow the scores."""

from collections.abc import Iterator

import dagster as dg

from novapay_assets.bank.lines import BANK_LINES
from novapay_assets.defs.assets.books import silver
from novapay_assets.defs.assets.ingestion import bronze
from novapay_assets.defs.describe import AFTER_SCORES, delta_table
from novapay_assets.defs.resources import HomeResource
from novapay_assets.defs.running import advance, evaluate
from novapay_assets.settlement.tables import PAYOUTS


@dg.asset(
    deps=[bronze],
    output_required=False,
    op_tags=AFTER_SCORES,
    **delta_table(BANK_LINES, amount=["bronze.bank_line"]),
)
def bank_lines(context: dg.AssetExecutionContext, novapay: HomeResource) -> Iterator[dg.MaterializeResult]:
    """Each line of the bank's statements, once, however they overlap."""
    yield from advance(context, novapay)


@dg.asset_check(asset=bank_lines, additional_deps=[silver], op_tags=AFTER_SCORES)
def statements_follow(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """Each statement of an account opens on the balance that the one before it closed on."""
    return evaluate(context, novapay)


@dg.asset(
    deps=[silver, bank_lines],
    output_required=False,
    op_tags=AFTER_SCORES,
    **delta_table(
        PAYOUTS,
        amount=["silver.amount"],
        unexplained=["silver.settled_amount", "silver.balance_change"],
        bank_amount=["bank_lines.amount"],
    ),
)
def payouts(context: dg.AssetExecutionContext, novapay: HomeResource) -> Iterator[dg.MaterializeResult]:
    """Each payout: whether its rows explain it, and which bank line it is."""
    yield from advance(context, novapay)


@dg.asset_check(asset=payouts, op_tags=AFTER_SCORES)
def payouts_add_up(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """Each payout equals the rows that name it."""
    return evaluate(context, novapay)


@dg.asset_check(asset=payouts, op_tags=AFTER_SCORES)
def payouts_arrive(context: dg.AssetCheckExecutionContext, novapay: HomeResource) -> dg.AssetCheckResult:
    """Each payout is matched to a bank line within 7 days, once the home has had a statement."""
    return evaluate(context, novapay)
