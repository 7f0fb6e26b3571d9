"""NOVAPAY's tests, with the benchmarks and the soak and cluster runs."""

from novapay_assets.memory import configure_memory

# The tests use the same memory settings as the command. This call must come before any import of Arrow.
configure_memory(keep_freed_seconds=10)
