"""Reads the settings and the policy for the next batch."""

import re
from functools import partial

from novapay_assets.books import rules
from novapay_assets.errors import UsageError
from novapay_assets.ingestion.batch_config import BatchConfig
from novapay_assets.ingestion.cards import mask_text
from novapay_assets.lake.batches import Batch
from novapay_assets.risk.policy import InvalidPolicy, checked_policy
from novapay_assets.risk.policy.conditions import WORDS
from novapay_assets.risk.tables import READABLE
from novapay_assets.settings import Home, template
from novapay_assets.toml_file import read_saved

_QUOTED_OR_COMMENT = re.compile(
    r'''"""(?:\\.|[^\\])*?"""|'{3}.*?'{3}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*''', re.DOTALL
)


def _policy_text(home: Home, last: Batch | None) -> str:
    try:
        return read_saved(home.policy_file)
    except FileNotFoundError:
        if last:
            raise InvalidPolicy(f"{home.policy_file} is missing") from None
        return template("policy.toml")
    except UnicodeDecodeError:
        raise InvalidPolicy(f"{home.policy_file} is not UTF-8 text") from None


def _without_cards(policy: str) -> str:
    """The lake keeps the text, and so its comments. A # inside quotes starts none."""
    return _QUOTED_OR_COMMENT.sub(
        lambda found: mask_text(found[0]) if found[0][0] == "#" else found[0], policy
    )


def read_config(home: Home, last: Batch | None) -> BatchConfig:
    settings = home.settings
    if last and last.config.timezone != settings.timezone:
        raise UsageError(
            f'timezone is "{settings.timezone}", but the first batch fixed it at "{last.config.timezone}": '
            "booked dates would move. Set it back. A feed can have a timezone of its own."
        )
    config = partial(BatchConfig, settings, rules.CODES, READABLE.names, list(WORDS), home.settings_saved_at)
    try:
        text = _policy_text(home, last)
        version = checked_policy(text, str(home.policy_file)).version
        return config(_without_cards(text), version)
    except InvalidPolicy as fault:
        if not last:
            raise
        return config(last.policy, last.policy_version, str(fault))
