"""The commands of the books."""

from novapay_assets.cli.books import bookings, changes, close, proof, quarantine, repair, trace

COMMANDS = (
    quarantine.quarantine,
    bookings.restate,
    bookings.void,
    close.close,
    trace.trace,
    proof.proof,
    changes.changes,
    repair.verify,
    repair.rebuild,
)
