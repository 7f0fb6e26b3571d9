"""Where a pass's time went, by the lake's own stamps."""

from collections import defaultdict

COMMITS = """
select c.step, unix_micros(b.started_at) / 1e6 as started, unix_micros(c.finished_at) / 1e6 as finished
from commits c join batches b on b.batch = c.batch
where c.batch > {after} and c.step != 'bigquery_marts' order by finished
"""
STAGES = ("bronze", "reference data", "silver", "reconciliation", "risk_scores", "bank_lines", "payouts")


def by_stage(site, after):
    """Seconds in all later batches. A commit's time runs from the one before, or its batch's start."""
    seconds, last = defaultdict(float), 0.0
    for step, started, finished in site.sql(COMMITS.format(after=after)):
        seconds[step if step in STAGES else "reference data"] += float(finished) - max(last, float(started))
        last = float(finished)
    return {stage: seconds[stage] for stage in STAGES}
