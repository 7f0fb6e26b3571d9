"""What a policy would have done, on the inputs that each score had, beside another policy."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.frames import Row, collect
from novapay_assets.lake.store import Lake
from novapay_assets.payments import risk
from novapay_assets.payments.policy import Policy

_THRESHOLDS = 20
_CHANGES = 10


def share(part: Any, whole: Any) -> Decimal | None:
    return (Decimal(part) / whole).quantize(Decimal("0.001")) if whole else None


@dataclass(frozen=True)
class Tally:
    """Groups of like transactions: `transactions`, `is_fraud`, `value_eur` and what they are grouped by."""

    groups: list[Row]

    def where(self, holds: Callable[[Row], bool]) -> "Tally":
        return Tally(list(filter(holds, self.groups)))

    def by(self, keys: Callable[[Row], Iterable[Any]]) -> dict[Any, "Tally"]:
        parts = defaultdict(list)
        for group in self.groups:
            for key in keys(group):
                parts[key].append(group)
        return {key: Tally(parts[key]) for key in sorted(parts)}

    def count(self, *truths: bool | None) -> int:
        return sum(each["transactions"] for each in self.groups if not truths or each["is_fraud"] in truths)

    @property
    def fraud_eur(self) -> Decimal:
        return Decimal("0.00") + sum(each["value_eur"] or 0 for each in self.groups if each["is_fraud"])

    @property
    def days(self) -> list[date]:
        return sorted({each["business_date"] for each in self.groups})

    def quality(self, flagged: "Tally", noun: str = "alerts") -> Row:
        """Of flagging those among these. A transaction that is too recent is neither right nor wrong."""
        return {
            noun: flagged.count(),
            "per_day": round(flagged.count() / len(self.days), 1),
            "frauds": flagged.count(True),
            "too_recent": flagged.count(None),
            "precision": share(flagged.count(True), flagged.count(True, False)),
            "recall": share(flagged.count(True), self.count(True)),
            "fraud_eur_caught": flagged.fraud_eur,
        }

    def average_precision(self) -> Decimal | None:
        frauds, judged, area = 0, 0, 0.0
        for tied in reversed(self.by(lambda each: [each["score"]]).values()):
            frauds, judged = frauds + tied.count(True), judged + tied.count(True, False)
            area += tied.count(True) * frauds / max(judged, 1)
        return share(area, frauds)


def tally(scored: DataFrame, *more: str) -> Tally:
    # A declined attempt, or a refund, cost nothing.
    is_paid = (F.col("status") != "declined") & (F.col("type") != "refund")
    groups = scored.groupBy("business_date", "score", "level", "reasons", "is_fraud", *more).agg(
        F.count("*").alias("transactions"), F.sum(F.when(is_paid, F.col("amount_eur"))).alias("value_eur")
    )
    return Tally(collect(groups))


def alerts(some: Tally, level: str = "level") -> Tally:
    return some.where(lambda each: each[level] == "alert")


def by_threshold(everything: Tally, policy: Policy) -> list[Row]:
    scores = sorted({each["score"] for each in everything.groups}, reverse=True)
    shown = {*scores[:: -(-len(scores) // _THRESHOLDS)], policy.alert, policy.review}
    marks = {policy.review: "review", policy.alert: "alert"}
    return [
        {"threshold": threshold, "is": marks.get(threshold)}
        | everything.quality(Tally([each for each in everything.groups if each["score"] >= threshold]))
        for threshold in sorted(shown, reverse=True)
    ]


def by_signal(everything: Tally, policy: Policy) -> list[Row]:
    fired = everything.by(lambda each: each["reasons"])
    return [
        {"signal": name, "points": signal.points} | everything.quality(fired.get(name, Tally([])), "fired")
        for name, signal in policy.signals.items()
    ]


@dataclass(frozen=True)
class Backtest:
    everything: Tally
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


def backtest(rows: DataFrame, candidate: Policy, in_force: Policy, lake: Lake) -> Backtest:
    before = risk.score(rows, in_force).drop("reasons")
    scored = risk.score(
        before.withColumnsRenamed({"score": "score_in_force", "level": "level_in_force"}), candidate
    )
    scored = lake.stage(
        scored.select(
            *("position", "feed", "transaction_id", "business_date", "amount_eur", "status", "type"),
            *("is_fraud", "score_in_force", "level_in_force", "score", "level", "reasons"),
        )
    )
    everything = tally(scored, "level_in_force")
    tables = {
        "summary": _summary(everything),
        "thresholds": by_threshold(everything, candidate),
        "signals": by_signal(everything, candidate),
        "days": _by_day(everything),
        "changes": _changes(scored),
    }
    return Backtest(everything, tables)
