"""The settings, the policy and the declarations under which the next batch runs."""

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

# A clock that is being adjusted steps back by less than this.
_SMALL_STEP = timedelta(minutes=5)


def _start_after(last: Batch | None) -> datetime:
    """Later than the last batch, unless that is far ahead: one wrong clock must not date all later ones."""
    time = now()
    if last and time <= last.started_at <= time + _SMALL_STEP:
        return last.started_at + timedelta(microseconds=1)
    return time


@dataclass(frozen=True)
class BatchConfig:
    settings: Settings
    rules: list[str]
    features: list[str]
    caseless: list[str]
    # When the settings were last saved, in seconds since the epoch.
    saved_at: float
    policy: str
    policy_version: str
    # Why policy.toml was set aside for the last good policy, if it was.
    policy_fault: str | None = None

    def differ_from(self, last: Batch) -> bool:
        """A new feature alone earns no batch, since it moves no record."""
        due = self.next_batch(last, 0)
        judges_alike = (due.policy_version, due.rules) == (last.policy_version, last.rules)
        return not (judges_alike and due.reads_like(last))

    def next_batch(self, last: Batch | None, records: int) -> Batch:
        """Its `kinds` are known only once its files are entered."""
        number, columns = last.batch + 1 if last else 1, list(COLUMNS["transactions"])
        has_same_reader = last and (last.version, last.columns) == (__version__, columns)
        return Batch(
            batch=number,
            started_at=_start_after(last),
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
