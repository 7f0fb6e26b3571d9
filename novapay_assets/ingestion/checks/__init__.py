"""Checks on the files in landing."""
