"""Shows that every record and every cent is accounted for.

`reconciliation.py` runs in every pass. `proof.py`, `trace.py` and `changes.py` are behind the commands of the
same names. `refunds.py` and `cross_feed_duplicates.py` have the queries of two checks.
"""
