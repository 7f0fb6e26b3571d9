"""Checks on what landed."""
