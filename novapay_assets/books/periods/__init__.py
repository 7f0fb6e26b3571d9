"""Business days, accounting periods, and reading the lake as of an earlier moment."""
