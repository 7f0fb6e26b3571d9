"""The probes of `novapay doctor`: whether each configured service can be used, and how to fix it if not."""
