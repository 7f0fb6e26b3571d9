"""Scored transactions, counted in groups, and how well a choice of them finds the fraud."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.lake.engine.frames import Row, collect
from novapay_assets.risk.policy import Policy

_THRESHOLDS = 20
# Where a missing label says nothing, transactions count only if so many of them have one.
JUDGED_SHARE = 0.9


def _share(part: Any, whole: Any) -> Decimal | None:
    return (Decimal(part) / whole).quantize(Decimal("0.001")) if whole else None


@dataclass(frozen=True)
class Tally:
    """Groups of like transactions: `transactions`, `value_eur`, and what they are grouped by."""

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

    @cached_property
    def days(self) -> list[date]:
        return sorted({each["business_date"] for each in self.groups})

    @cached_property
    def _supported(self) -> set[str]:
        """The kinds of `coverage` that give a fair figure. A few labels tend to be of frauds or alerts."""
        by_coverage = self.by(lambda each: [each["coverage"]])
        return {
            kind
            for kind, some in by_coverage.items()
            if some.count(True, False) >= JUDGED_SHARE * some.count()
        }

    def _among(self, coverages: Collection[str]) -> "Tally":
        return self.where(lambda each: each["coverage"] in coverages)

    @property
    def precision(self) -> Decimal | None:
        fair = self._among(self._supported)
        return _share(fair.count(True), fair.count(True, False))

    def quality(self, flagged: "Tally", noun: str = "alerts") -> Row:
        """Of flagging those among these. A figure that the labels cannot support is None."""
        known, fair = self._supported, flagged._supported
        is_blind = flagged.count() and not fair and flagged._among(["unjudged"]).count()
        return {
            noun: flagged.count(),
            "per_day": round(flagged.count() / len(self.days), 1),
            "frauds": flagged.count(True),
            **{kind: flagged._among([kind]).count(None) for kind in ("too_recent", "unjudged")},
            "precision": flagged.precision,
            "recall": _share(flagged._among(known).count(True), self._among(known).count(True)),
            "fraud_eur_caught": None if is_blind else flagged.fraud_eur,
        }

    def average_precision(self) -> Decimal | None:
        frauds, judged, area = 0, 0, 0.0
        for tied in reversed(self._among(self._supported).by(lambda each: [each["score"]]).values()):
            frauds, judged = frauds + tied.count(True), judged + tied.count(True, False)
            area += tied.count(True) * frauds / max(judged, 1)
        return _share(area, frauds)


def tally(scored: DataFrame, *more: str) -> Tally:
    # A declined attempt, or a refund, cost nothing.
    is_paid = (F.col("status") != "declined") & (F.col("type") == "payment")
    alike = ("business_date", "score", "level", "reasons", "shadow_reasons", "is_fraud", "coverage")
    groups = scored.groupBy(*alike, *more).agg(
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


def fired(everything: Tally, policy: Policy) -> dict[str, Tally]:
    """By signal, those on trial too."""
    found = everything.by(lambda each: each["reasons"] + each["shadow_reasons"])
    return {name: found.get(name, Tally([])) for name in policy.signals}


def by_signal(everything: Tally, policy: Policy) -> list[Row]:
    return [
        {"signal": name, "points": policy.signals[name].points, "shadow": policy.signals[name].shadow}
        | everything.quality(some, "fired")
        for name, some in fired(everything, policy).items()
    ]
