"""Computes the values that a policy's conditions read."""
