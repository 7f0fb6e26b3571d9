"""Checks on reference data."""
