"""Simulates payment traffic, including bad records and fraud, as the files that providers would deliver.

`world.py` invents customers and merchants, `traffic.py` their payments, and `bad_records.py` the errors.
`history.py` writes past days and `live.py` writes the present, both through `sandbox.py`.
"""

from novapay_assets.simulator.history import Summary, simulate
from novapay_assets.simulator.live import Live

__all__ = ["Live", "Summary", "simulate"]
