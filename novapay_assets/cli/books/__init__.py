"""The commands of the books."""

from novapay_assets.cli.books import accept, bookings, changes, close, proof, quarantine, repair, trace

COMMANDS = (
    quarantine.quarantine,
    bookings.restate,
    bookings.void,
    accept.accept,
    close.close,
    trace.trace,
    proof.proof,
    changes.changes,
    repair.verify,
    repair.rebuild,
)
