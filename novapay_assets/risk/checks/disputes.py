"""The check that names the merchants with too many chargebacks."""

from novapay_assets.books.tables import SILVER
from novapay_assets.checks.declaration import CheckContext, check
from novapay_assets.checks.findings import NAMED, Finding
from novapay_assets.formatting import counted
from novapay_assets.lake.engine.frames import Row
from novapay_assets.risk import disputes
from novapay_assets.risk.tables import CHARGEBACKS

_SEPARATOR = ": in "


def _merchant(row: Row) -> str:
    name, id = row["merchant_name"], row["merchant_id"]
    return f"{name} ({id})" if name and id else name or id or "no merchant"


def _line(row: Row) -> str:
    rate = "" if row["dispute_percent"] is None else f", or {row['dispute_percent']}%"
    counts = f"{counted(row['chargebacks'], 'chargeback')} to {counted(row['payments'], 'payment')}"
    return f"{_merchant(row)}{_SEPARATOR}{row['month']:%Y-%m}, {counts}{rate}"


def _may_have_risen(context: CheckContext) -> bool:
    """Returns whether a rate can have reached the limits since the check last passed."""
    if not context.batch:
        return False
    snapshot, seen, batch = context.snapshot, context.seen, context.commit_log.batch
    changes = (("type", "=", "chargeback"), ("entry", "=", "reversal"))
    if seen and batch(seen).config.disputes != batch(context.batch).config.disputes:
        return True
    # A late payment can give its merchant the chargebacks that named it.
    return any(snapshot.has_rows(SILVER, each, after=seen) for each in changes) or snapshot.has_rows(
        CHARGEBACKS, after=seen
    )


@check(
    step="risk_scores",
    incremental=True,
    subject_of=lambda line: line.rpartition(_SEPARATOR)[0],
    remedy="Card schemes start to penalise at about 1.5%. `novapay cases --merchant NAME` shows the "
    "merchant's open cases, and `mart_disputes` its other months. The limits are under [disputes].",
)
def dispute_rates(context: CheckContext) -> Finding:
    """No merchant's chargebacks reach both `warn_percent` and `warn_count` in the two latest months."""
    over = []
    if _may_have_risen(context):
        limits = context.commit_log.batch(context.batch).config.disputes
        over = disputes.over_the_limits(disputes.by_merchant_and_month(context.snapshot), limits)
    count = len(set(map(_merchant, over)))
    return Finding(
        passed=not over,
        summary=f"{counted(count, 'merchant')} with too many chargebacks",
        offenders=list(map(_line, over[:NAMED])),
        figures={"merchants": count},
    )
