"""Delta Lake's files and logs: writing them durably, checking them and compacting them."""
