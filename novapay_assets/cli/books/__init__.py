"""The commands of the books."""

from novapay_assets.cli.books import (
    accept,
    bookings,
    changes,
    close,
    journal,
    payouts,
    proof,
    quarantine,
    repair,
    trace,
)

COMMANDS = (
    quarantine.quarantine,
    bookings.restate,
    bookings.void,
    accept.accept,
    payouts.payouts,
    payouts.match,
    close.close,
    journal.journal,
    trace.trace,
    proof.proof,
    changes.changes,
    repair.upgrade,
    repair.verify,
    repair.rebuild,
)
