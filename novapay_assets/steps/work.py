"""Whether a pass has anything to do. This starts no engine, and keeps no state of its own."""

import hashlib
from dataclasses import dataclass

from novapay_assets.lake.batches import Journal
from novapay_assets.lake.storage import Entry, open_folder
from novapay_assets.lake.store import Lake
from novapay_assets.landing.ledger import Ledger
from novapay_assets.settings import Home
from novapay_assets.steps import publication, reconciliation
from novapay_assets.steps.terms import read_terms
from novapay_assets.words import counted


@dataclass(frozen=True)
class Work:
    # Why the lake needs a pass; empty if it does not.
    reason: str
    # Changes when a file lands, or the settings or the policy change: after a failure, that is worth a try.
    signature: str
    head: int
    published: int


def waiting_files(home: Home, journal: Journal) -> list[Entry]:
    return Ledger(journal, home.settings).waiting(open_folder(home.landing))


def find_work(home: Home) -> Work:
    journal = Journal(Lake.of(home))
    waiting = waiting_files(home, journal)
    terms = read_terms(home, journal.last)
    if waiting:
        reason = f"{counted(len(waiting), 'new file')}, starting with {waiting[0].path}"
    elif journal.head < journal.cursor("bronze"):
        reason = f"batch {journal.head + 1} is unfinished"
    elif journal.last and terms.differ_from(journal.last):
        reason = "the settings or the policy changed"
    elif journal.head and reconciliation.audit_is_due(journal.lake):
        reason = "the daily reconciliation of the whole lake is due"
    elif journal.head and not reconciliation.is_trusted(journal.lake):
        reason = "the lake failed reconciliation, or something else has written to it"
    else:
        reason = ""
    seen = repr(([(entry.path, entry.stamp) for entry in waiting], home.settings, terms.policy_version))
    return Work(
        reason, hashlib.sha256(seen.encode()).hexdigest()[:16], journal.head, journal.cursor(publication.NAME)
    )
