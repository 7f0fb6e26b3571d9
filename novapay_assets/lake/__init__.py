"""The lake: a folder of Delta tables, and the protocol by which steps read and write them.

Read `batches.py` and `snapshot.py` first. Then `schema.py` shows how a table is declared, and `store.py` how
it is written. The subpackages are the layers underneath, which a step seldom needs to know.
"""
