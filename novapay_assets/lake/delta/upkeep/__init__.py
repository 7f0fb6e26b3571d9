"""Upkeep of Delta tables: compaction, checkpoints and clean-up. `schedule.py` is the entry point."""
