"""Examines stored scores and policies, for `novapay explain`, `replay` and `policy check`."""
