"""The marts: the tables that people and their tools query, published from the lake at the end of a pass.

`definitions/` says how each mart is computed. `publication.py` sends the changed rows to a target, which is
either the local warehouse or BigQuery, and `readback.py` checks what arrived.
"""
