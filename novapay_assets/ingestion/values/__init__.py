"""Parses the text of cells into values: amounts, times, time zones and currencies."""
