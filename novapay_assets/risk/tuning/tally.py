"""Scored transactions, counted in groups, and how well a choice of them finds the fraud."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.frames import Row, collect
from novapay_assets.risk.policy import Policy

_THRESHOLDS = 20


def _share(part: Any, whole: Any) -> Decimal | None:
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
            "precision": _share(flagged.count(True), flagged.count(True, False)),
            "recall": _share(flagged.count(True), self.count(True)),
            "fraud_eur_caught": flagged.fraud_eur,
        }

    def average_precision(self) -> Decimal | None:
        frauds, judged, area = 0, 0, 0.0
        for tied in reversed(self.by(lambda each: [each["score"]]).values()):
            frauds, judged = frauds + tied.count(True), judged + tied.count(True, False)
            area += tied.count(True) * frauds / max(judged, 1)
        return _share(area, frauds)


def tally(scored: DataFrame, *more: str) -> Tally:
    # A declined attempt, or a refund, cost nothing.
    is_paid = (F.col("status") != "declined") & (F.col("type") == "payment")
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
