"""Computes the features that a policy's conditions read. `builder.py` puts them together for a batch."""
