"""The mechanism that all checks share. The checks themselves are in each subject's `checks` package."""
