"""Finds card numbers and security codes, and masks them before anything is stored."""
