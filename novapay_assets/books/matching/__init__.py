"""Matches providers' payouts to the lines of bank statements."""
