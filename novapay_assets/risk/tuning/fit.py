"""Learns a policy from labels, and measures it on days that it did not learn from."""

import json
import math
import textwrap
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.books.days import Days
from novapay_assets.errors import NovapayError
from novapay_assets.lake.frames import Row, collect
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.risk import scoring
from novapay_assets.risk.policy import Policy, Signal
from novapay_assets.risk.tuning.questions import subjects
from novapay_assets.risk.tuning.search import Search
from novapay_assets.risk.tuning.tally import Tally, alerts, by_signal, by_threshold, tally
from novapay_assets.risk.tuning.truth import read_truth
from novapay_assets.words import counted

MAX_SIGNALS = 12
MIN_OF_EACH = 30
POINTS_PER_DOUBLING = 10
REVIEWS_PER_ALERT = 2
_HELD_OUT_SHARE = 0.2
_JUDGED_SHARE = 0.9
# More rows than these teach a dozen signals nothing more, so the search takes a sample.
_SAMPLE = {True: 30_000, False: 100_000}


@dataclass(frozen=True)
class Fitted:
    policy: Policy
    meanings: dict[str, list[str]]
    learning: Tally
    held_out: Tally
    alerts_per_day: int
    settled_until: datetime | None

    def report(self) -> list[Row]:
        return [
            {"days": name, "from": some.days[0], "to": some.days[-1]}
            | some.quality(alerts(some))
            | {"average_precision": some.average_precision()}
            for name, some in (("learned from", self.learning), ("held out", self.held_out))
        ]

    def thresholds(self) -> list[Row]:
        return by_threshold(self.held_out, self.policy)


def _split(rows: DataFrame) -> tuple[list[date], list[date], dict[bool, int]]:
    """The days to learn from, the later ones to report on, and the first's counts of fraud and of good."""
    counts = (F.count_if(F.col("is_fraud").eqNullSafe(truth)).alias(str(truth)) for truth in (True, False))
    days = collect(
        rows.groupBy("business_date").agg(F.count("*").alias("all"), *counts).orderBy("business_date")
    )
    # On a recent day only the quickest labels are in, and most of those say fraud.
    settled = [day for day in days if day["True"] + day["False"] >= _JUDGED_SHARE * day["all"]]
    cut = len(settled) - math.ceil(len(settled) * _HELD_OUT_SHARE)
    totals = {truth: sum(day[str(truth)] for day in settled[:cut]) for truth in (True, False)}
    if min(totals.values()) < MIN_OF_EACH:
        raise NovapayError(
            f"There are too few labels to learn from. It needs {MIN_OF_EACH} frauds and {MIN_OF_EACH} good "
            f"transactions, and has {totals[True]:,} and {totals[False]:,}. Days with scores: {len(days):,}, "
            f"less {len(days) - len(settled):,} too recent for labels and {len(settled) - cut:,} held out "
            "for the report. Nothing was written. Land more labels, or give more days."
        )
    dates = [day["business_date"] for day in settled]
    return dates[:cut], dates[cut:], totals


def _sample(rows: DataFrame, totals: dict[bool, int]) -> tuple[pa.RecordBatch, np.ndarray, np.ndarray]:
    """The same rows on every run, with whether each is fraud, and how many it stands for."""
    one_in = {truth: math.ceil(totals[truth] / most) for truth, most in _SAMPLE.items()}
    every = F.when(F.col("is_fraud"), one_in[True]).when(~F.col("is_fraud"), one_in[False])
    drawn = rows.where(F.pmod(F.xxhash64("feed", "transaction_id"), every) == 0).toArrow()
    (sample,) = drawn.sort_by("position").combine_chunks().to_batches()
    is_fraud = np.asarray(sample["is_fraud"])
    return sample, is_fraud, np.where(is_fraud, one_in[True], one_in[False]).astype(float)


def _learn(rows: DataFrame, totals: dict[bool, int]) -> tuple[dict[str, Signal], dict[str, list[str]]]:
    sample, is_fraud, weight = _sample(rows, totals)
    asked = subjects(sample, is_fraud)
    model = Search(asked, is_fraud, weight).best(MAX_SIGNALS)
    signals, meanings = {}, {}
    for log_odds, rule in sorted(zip(model.weights[1:], model.rules, strict=True), reverse=True):
        questions = [asked[subject].questions[question] for subject, question in rule]
        stem = "_and_".join(each.word for each in questions)
        name = next(name for n in range(MAX_SIGNALS) if (name := stem + f"_{n + 1}" * bool(n)) not in signals)
        if points := round(log_odds * POINTS_PER_DOUBLING / math.log(2)):
            signals[name] = Signal(when=" and ".join(each.when for each in questions), points=points)
            meanings[name] = list(dict.fromkeys(f"{asked[at].name}: {asked[at].meaning}" for at, _ in rule))
    if not signals:
        raise NovapayError("No feature tells these frauds from the good transactions. Nothing was written.")
    return signals, meanings


def _threshold(learning: Tally, per_day: int) -> int:
    """The lowest score that flags no more than so many a day; the highest, if even that flags more."""
    tied = learning.by(lambda each: [each["score"]])
    scores = list(reversed(tied))
    flagged = np.cumsum([tied[score].count() for score in scores])
    fitting = int((flagged <= per_day * len(learning.days)).sum())
    # What the most transactions score, and anything below, is ordinary.
    usual = max(tied, key=lambda score: tied[score].count())
    return max(
        scores[max(fitting - 1, 0)], min((score for score in scores if score > usual), default=usual + 1)
    )


def fit(now: Snapshot, days: Days, alerts_per_day: int, label_days: int | None) -> Fitted:
    with now.with_scratch() as snapshot:
        truth = read_truth(snapshot, days, label_days)
        early, late, totals = _split(truth.rows)
        learning, held_out = (truth.rows.where(F.col("business_date").isin(each)) for each in (early, late))
        signals, meanings = _learn(learning, totals)
        scores = tally(scoring.score(learning, Policy(signals=signals)))
        alert, review = (_threshold(scores, n * alerts_per_day) for n in (1, 1 + REVIEWS_PER_ALERT))
        policy = Policy(review=review, alert=alert, signals=signals)
        learned, tested = (tally(scoring.score(some, policy)) for some in (learning, held_out))
    return Fitted(policy, meanings, learned, tested, alerts_per_day, truth.settled_until)


def as_toml(fitted: Fitted, simulated: bool) -> str:
    policy, (learned, held_out) = fitted.policy, fitted.report()
    paragraphs = [
        f"Learned by `novapay policy fit` from {learned['from']} to {learned['to']}"
        f"{', on simulated data' if simulated else ''}: {fitted.learning.count():,} transactions, "
        f"{fitted.learning.count(True):,} of them fraud.",
        f"From {held_out['from']} to {held_out['to']}, which it did not learn from: "
        f"{held_out['per_day']} alerts a day. Its {counted(held_out['alerts'], 'alert')} caught "
        f"{held_out['frauds']:,} of {counted(fitted.held_out.count(True), 'fraud')}.",
        f"{POINTS_PER_DOUBLING} points double the odds of fraud. The thresholds are for up to "
        f"{counted(fitted.alerts_per_day, 'alert')} a day, "
        f"and {REVIEWS_PER_ALERT * fitted.alerts_per_day:,} reviews.",
        "To put this in force, save it as policy.toml.",
    ]
    lines = [f"# {line}" for paragraph in paragraphs for line in textwrap.wrap(paragraph, 100)]
    lines += [f"review = {policy.review}", f"alert = {policy.alert}"]
    for row in by_signal(fitted.learning, policy):
        name = row["signal"]
        lines += [
            "",
            *(f"# {meaning}" for meaning in fitted.meanings[name]),
            f"# Fired on {counted(row['fired'], 'transaction')}, {row['frauds']:,} of them fraud.",
            f"[signals.{name}]",
            f"when = {json.dumps(policy.signals[name].when, ensure_ascii=False)}",
            f"points = {row['points']}",
        ]
    return "\n".join([*lines, ""])
