"""The check that the quarantine is a queue, and not a bin."""

from datetime import timedelta

from pyspark.sql import functions as F

from novapay_assets.lake import tables
from novapay_assets.lake.clock import now
from novapay_assets.lake.frames import collect
from novapay_assets.steps.checks.check import NAMED, Check, Finding, Scene
from novapay_assets.steps.known import Known
from novapay_assets.words import counted

_EXIT_WINDOW = timedelta(days=7)


def exit_rate(known: Known, backlog: int) -> float:
    """Of the records that were waiting at some time in the last days, the share that has left."""
    if not backlog:
        return 1.0
    # A duplicate is closed as it enters. Counting it would hide a backlog that nothing leaves.
    had_waited = F.col("batch") > F.col("entered_batch")
    worked_off = had_waited & F.col("left_at").between(now() - _EXIT_WINDOW, now())
    left = known.facts(tables.QUARANTINE_EVENTS).where(worked_off).count()
    return round(left / (left + backlog), 4)


def quarantine_age(scene: Scene) -> Finding:
    """No record is held too long, and the backlog is not too large. The limits are in `[quarantine]`."""
    known, limits = scene.after("silver"), scene.home.settings.quarantine
    causes = collect(
        known.open_records()
        .groupBy(F.array_join("open_rules", " + ").alias("codes"))
        .agg(
            F.count("*").alias("records"),
            F.min("entered_batch").alias("since"),
            F.min_by(F.concat_ws(", line ", "_file", F.col("_line").cast("string")), "position").alias(
                "oldest"
            ),
        )
        .orderBy("since", F.desc("records"), "codes")
    )
    backlog = sum(cause["records"] for cause in causes)
    hours = known.hours_since()[causes[0]["since"]] if causes else 0.0
    rate = exit_rate(known, backlog)
    too_old = bool(backlog) and hours >= limits.fail_after_hours
    ageing = bool(backlog) and hours >= limits.warn_after_hours
    summary = f"{counted(backlog, 'record')} held" + (
        f", the oldest for {hours:.1f} hours" if backlog else ""
    )
    if ageing:
        summary += f"; {rate:.0%} of the last {_EXIT_WINDOW.days} days' backlog has left"
    return Finding(
        passed=not (too_old or ageing or backlog > limits.warn_above_records),
        summary=summary,
        severity="error" if too_old else "warn",
        offenders=[
            f"{cause['codes']}: {counted(cause['records'], 'record')}, the oldest at {cause['oldest']}"
            for cause in causes[:NAMED]
        ],
        remedy="`novapay quarantine list` says what would clear each group.",
        figures={
            "backlog": backlog,
            "oldest_hours": round(hours, 2),
            "oldest_record": causes[0]["oldest"] if causes else "none",
            "exit_rate": rate,
        },
    )


CHECKS = (Check("quarantine", quarantine_age, timed=True),)
