"""Checks on the books and the quarantine."""
