"""Finds the files in landing that are new, and decides in which order they are ingested."""
