"""Judging a policy on labels, and fitting one."""
