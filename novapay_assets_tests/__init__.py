from novapay_assets.tuning import tune_process

# As the command does. It must come before any import of Arrow.
tune_process(keep_freed_seconds=10)
