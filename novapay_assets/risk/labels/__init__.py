"""Fraud labels, from analysts and from chargebacks, and the transactions that they refer to."""
