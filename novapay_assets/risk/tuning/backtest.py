"""What a policy would have done, on the inputs that each score had, beside another policy."""

from dataclasses import dataclass
from datetime import datetime

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.days import Days
from novapay_assets.lake.frames import Row, collect
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.risk import scoring
from novapay_assets.risk.policy import Policy, parse_policy
from novapay_assets.risk.tuning.tally import Tally, alerts, by_signal, by_threshold, tally
from novapay_assets.risk.tuning.truth import read_truth

_CHANGES = 10


@dataclass(frozen=True)
class Backtest:
    in_force: Policy
    everything: Tally
    settled_until: datetime | None
    tables: dict[str, list[Row]]


def _summary(everything: Tally) -> list[Row]:
    now, then = alerts(everything), alerts(everything, "level_in_force")
    parts = {
        "in force": then,
        "candidate": now,
        "gained": now.where(lambda each: each["level_in_force"] != "alert"),
        "lost": then.where(lambda each: each["level"] != "alert"),
    }
    return [{"policy": name} | everything.quality(part) for name, part in parts.items()]


def _by_day(everything: Tally) -> list[Row]:
    def at(some: Tally, column: str, level: str) -> int:
        return some.where(lambda each: each[column] == level).count()

    return [
        {
            "business_date": day,
            "transactions": some.count(),
            "alerts_in_force": at(some, "level_in_force", "alert"),
            "alerts": at(some, "level", "alert"),
            "reviews_in_force": at(some, "level_in_force", "review"),
            "reviews": at(some, "level", "review"),
            "frauds": some.count(True),
            "caught": alerts(some).count(True),
            "too_recent": some.count(None),
        }
        for day, some in everything.by(lambda each: [each["business_date"]]).items()
    ]


def _changes(scored: DataFrame) -> list[Row]:
    """The largest alerts gained and lost, known frauds first."""
    now, then = F.col("level") == "alert", F.col("level_in_force") == "alert"
    shown = ("feed", "transaction_id", "business_date", "amount_eur", "score_in_force", "score", "is_fraud")
    first = F.desc(F.coalesce("is_fraud", F.lit(False))), F.desc("amount_eur"), F.asc("position")
    return [
        {"change": change} | row
        for change, holds in (("gained", now & ~then), ("lost", then & ~now))
        for row in collect(scored.where(holds).orderBy(*first).limit(_CHANGES).select(*shown))
    ]


def _under_both(rows: DataFrame, candidate: Policy, in_force: Policy) -> DataFrame:
    before = scoring.score(rows, in_force).drop("reasons")
    renamed = before.withColumnsRenamed({"score": "score_in_force", "level": "level_in_force"})
    return scoring.score(renamed, candidate).select(
        "position",
        "feed",
        "transaction_id",
        "business_date",
        "amount_eur",
        "status",
        "type",
        "is_fraud",
        "score_in_force",
        "level_in_force",
        "score",
        "level",
        "reasons",
    )


def backtest(now: Snapshot, candidate: Policy, days: Days, label_days: int | None) -> Backtest:
    with now.with_scratch() as snapshot:
        truth = read_truth(snapshot, days, label_days)
        in_force = parse_policy(snapshot.commit_log.batch(snapshot.batch).policy)
        scored = snapshot.lake.compute_once(_under_both(truth.rows, candidate, in_force))
        everything = tally(scored, "level_in_force")
        tables = {
            "summary": _summary(everything),
            "thresholds": by_threshold(everything, candidate),
            "signals": by_signal(everything, candidate),
            "days": _by_day(everything),
            "changes": _changes(scored),
        }
    return Backtest(in_force, everything, truth.settled_until, tables)
