"""Reads a file's bytes into rows of text, whatever its format."""
