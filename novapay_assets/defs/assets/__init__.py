"""The assets and their checks, in one module for each subject."""
