"""The settings and the policy under which the next batch runs."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from novapay_assets import __version__
from novapay_assets.errors import UsageError
from novapay_assets.lake.batches import Batch
from novapay_assets.lake.clock import now
from novapay_assets.payments.currencies import exponents
from novapay_assets.payments.policy import InvalidPolicy, parse_policy
from novapay_assets.settings import Home, Settings, template

# A clock that is being adjusted steps back by less than this.
_SMALL_STEP = timedelta(minutes=5)


def _start_after(last: Batch | None) -> datetime:
    """Later than the last batch, unless that is far ahead: one wrong clock must not date all later ones."""
    time = now()
    if last and time <= last.started_at <= time + _SMALL_STEP:
        return last.started_at + timedelta(microseconds=1)
    return time


@dataclass(frozen=True)
class Terms:
    settings: Settings
    policy: str
    policy_version: str
    # Why policy.toml was set aside for the last good policy, if it was.
    policy_fault: str | None = None

    def differ_from(self, last: Batch) -> bool:
        return (
            self.policy_version != last.policy_version
            or Settings.model_validate_json(self.settings.stored()) != last.config
        )

    def next_batch(self, last: Batch | None, kinds: list[str], records: int) -> Batch:
        return Batch(
            batch=last.batch + 1 if last else 1,
            started_at=_start_after(last),
            kinds=kinds,
            records=records,
            settings=self.settings.stored(),
            currencies=sorted(self.settings.currencies or exponents()),
            policy=self.policy,
            policy_version=self.policy_version,
            version=__version__,
        )


def _policy_text(home: Home, last: Batch | None) -> str:
    try:
        return home.policy_file.read_text("utf-8-sig")
    except FileNotFoundError:
        if last:
            raise InvalidPolicy(f"{home.policy_file} is missing") from None
        return template("policy.toml")
    except UnicodeDecodeError:
        raise InvalidPolicy(f"{home.policy_file} is not UTF-8 text") from None


def read_terms(home: Home, last: Batch | None) -> Terms:
    settings = home.settings
    if last and last.config.timezone != settings.timezone:
        raise UsageError(
            f'timezone is "{settings.timezone}", but the first batch fixed it at "{last.config.timezone}": '
            "booked dates would move. Set it back. A feed can have a timezone of its own."
        )
    try:
        text = _policy_text(home, last)
        return Terms(settings, text, parse_policy(text, str(home.policy_file)).version)
    except InvalidPolicy as fault:
        if not last:
            raise
        return Terms(settings, last.policy, last.policy_version, str(fault))
