"""Suggests settings for a new feed, for `novapay feed try`."""
