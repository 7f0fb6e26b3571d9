"""The Delta Lake layer: writing data files and logs durably, detecting damage, and compaction."""
