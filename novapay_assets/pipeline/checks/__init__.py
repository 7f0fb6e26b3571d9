"""Checks on the home and the lake as a whole."""
