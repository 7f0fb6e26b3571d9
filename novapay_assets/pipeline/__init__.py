"""What spans all the subjects: running a pass, queries, `verify` and `rebuild`."""
