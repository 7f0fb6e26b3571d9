"""Checks on providers' reports, payouts and bank statements."""
