"""Loads the policy that the next batch is scored under."""

import re
from typing import NamedTuple

from novapay_assets.ingestion.cards.detection import mask_text
from novapay_assets.lake.batches import Batch
from novapay_assets.risk.policy.parsing import InvalidPolicy, checked_policy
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
    """Masks card numbers in the comments, because the lake stores the policy's whole text.

    A # inside quotes does not start a comment.
    """
    return _QUOTED_OR_COMMENT.sub(
        lambda found: mask_text(found[0]) if found[0][0] == "#" else found[0], policy
    )


class LoadedPolicy(NamedTuple):
    text: str
    version: str
    # The error in policy.toml, if the last valid policy is used instead.
    error: str | None = None


def load_policy(home: Home, last: Batch | None) -> LoadedPolicy:
    """Reads policy.toml. If it is invalid, the last batch's policy stays in force."""
    try:
        text = _policy_text(home, last)
        return LoadedPolicy(_without_cards(text), checked_policy(text, str(home.policy_file)).version)
    except InvalidPolicy as error:
        if not last:
            raise
        return LoadedPolicy(last.policy, last.policy_version, str(error))
