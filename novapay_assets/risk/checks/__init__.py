"""Checks on the policy and the labels."""
