"""NOVAPAY's tests, with the benchmarks and the soak and cluster runs."""

from novapay_assets.tuning import tune_process

# The tests use the same memory settings as the command. This call must come before any import of Arrow.
tune_process(keep_freed_seconds=10)
