"""Parses single kinds of value: amounts, times, time zones, currencies and texts."""
