"""Invented traffic, with its faults and fraud, as the files that providers would drop."""

from novapay_assets.simulator.history import Summary, simulate
from novapay_assets.simulator.live import Live

__all__ = ["Live", "Summary", "simulate"]
