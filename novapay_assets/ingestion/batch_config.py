"""The configuration that the next batch runs under.

Bronze stores it in the batch's row of `batches`. Later steps read it from there, not from the home's files,
so a batch gives the same result whenever it is computed.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from novapay_assets import __version__
from novapay_assets.folders import COLUMNS
from novapay_assets.ingestion.values.currencies import exponents
from novapay_assets.ingestion.values.transaction_types import TYPES
from novapay_assets.lake.batches import Batch
from novapay_assets.lake.catalog import FORMAT
from novapay_assets.lake.clock import now
from novapay_assets.settings import Settings

# A clock that is being synchronised steps back by less than this.
_MAX_CLOCK_ADJUSTMENT = timedelta(minutes=5)


def _start_time(last: Batch | None) -> datetime:
    """Returns the current time, or the instant after the last batch's start if the clock has stepped back.

    A last batch that lies far in the future is ignored, so that one wrong clock does not misdate every later
    batch.
    """
    time = now()
    if last and time <= last.started_at <= time + _MAX_CLOCK_ADJUSTMENT:
        return last.started_at + timedelta(microseconds=1)
    return time


@dataclass(frozen=True)
class BatchConfig:
    """The current settings and risk policy, and the rules and features that this version of the code has."""

    settings: Settings
    # The codes of the booking rules in force.
    rules: list[str]
    # The features that the batch's risk scores have.
    features: list[str]
    # The features that the policy compares without regard to letter case.
    caseless: list[str]
    # When the settings were last saved, in seconds since the epoch.
    saved_at: float
    # The text of the risk policy.
    policy: str
    policy_version: str
    # The error in policy.toml, if the last valid policy is being used in its place.
    policy_error: str | None = None

    def needs_new_batch(self, last: Batch) -> bool:
        """Returns whether the settings, rules or policy have changed since the last batch.

        A new feature alone needs no batch, since it changes no record's outcome.
        """
        upcoming = self.next_batch(last, 0)
        same_rules = (upcoming.policy_version, upcoming.rules) == (last.policy_version, last.rules)
        return not (same_rules and upcoming.reads_like(last))

    def next_batch(self, last: Batch | None, records: int) -> Batch:
        """Returns the batch that follows `last`. Bronze fills in `kinds` once it knows the batch's files."""
        number, columns = last.batch + 1 if last else 1, list(COLUMNS["transactions"])
        has_same_reader = last and (last.version, last.columns) == (__version__, columns)
        return Batch(
            batch=number,
            started_at=_start_time(last),
            kinds=[],
            records=records,
            settings=self.settings.stored(),
            currencies=sorted(self.settings.currencies or exponents()),
            policy=self.policy,
            policy_version=self.policy_version,
            version=__version__,
            rules=self.rules,
            types=list(TYPES),
            columns=columns,
            features=self.features,
            reader_since=last.reader_since if last and has_same_reader else number,
            format=FORMAT,
            caseless=self.caseless,
        )
