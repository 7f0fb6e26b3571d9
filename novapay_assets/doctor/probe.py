"""The result type and the error handling that all probes share."""

from collections.abc import Callable, Iterator

from novapay_assets.checks.findings import Finding
from novapay_assets.lake.failures import explain

# Each probe's name and finding, yielded as soon as it is known.
Probes = Iterator[tuple[str, Finding]]


def failed(summary: str, remedy: str = "") -> Finding:
    """Returns a failed finding with the severity of an error."""
    return Finding(False, summary, "error", remedy=remedy)


def run_probe(probe: Callable[[], Finding]) -> Finding:
    """Runs a probe and turns any exception into a failed finding, so that the other probes still run."""
    try:
        return probe()
    except Exception as error:
        return failed(explain(error))
