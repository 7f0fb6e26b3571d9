"""Checks on the published marts."""
