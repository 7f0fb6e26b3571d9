"""An analyst's verdict: a label file in landing, like any other."""

from pyspark.sql import functions as F

from novapay_assets.errors import UsageError
from novapay_assets.ingestion.submissions import submit
from novapay_assets.ingestion.tables import ID
from novapay_assets.lake.clock import now
from novapay_assets.lake.frames import Row, collect
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.risk.cases import with_case
from novapay_assets.risk.review.lookup import scores_of
from novapay_assets.risk.tables import RISK_SCORES
from novapay_assets.settings import Home


def transactions(snapshot: Snapshot, id: str, feed: str | None, whole_case: bool) -> list[Row]:
    """The feed and id of the transaction named, or of each in its case."""
    scores = scores_of(snapshot, id, feed)
    if len(feeds := sorted({score["feed"] for score in scores})) > 1:
        raise UsageError(f'"{id}" is in the feeds {", ".join(feeds)}. Choose one with --feed.')
    if not whole_case:
        return [{name: scores[-1][name] for name in ID}]
    alerts = with_case(snapshot.upto(RISK_SCORES).where(F.col("level") != "low"))
    named = alerts.where(F.col("record_id").isin([score["record_id"] for score in scores]))
    if cases := [row["case_id"] for row in collect(named.select("case_id"))]:
        return collect(alerts.where(F.col("case_id").isin(cases)).select(*ID).distinct().orderBy(*ID))
    raise UsageError(f'"{id}" scored low, so it is in no case. Leave out --case.')


def write_labels(home: Home, judged: list[Row], *, is_fraud: bool, reason: str | None) -> str:
    """Gives the file's path in landing."""
    verdict = {"is_fraud": is_fraud, "labelled_at": now().isoformat(), "reason": reason}
    return submit(home, "labels", "verdict", [row | verdict for row in judged])
