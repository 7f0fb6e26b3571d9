"""What the probes share."""

from collections.abc import Callable, Iterator

from novapay_assets.lake.failures import explain
from novapay_assets.lake.findings import Finding

Probes = Iterator[tuple[str, Finding]]


def failed(summary: str, remedy: str = "") -> Finding:
    return Finding(False, summary, "error", remedy=remedy)


def tried(look: Callable[[], Finding]) -> Finding:
    """One broken target must not hide the others."""
    try:
        return look()
    except Exception as error:
        return failed(explain(error))
