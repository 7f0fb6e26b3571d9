"""Reads the bytes of a landed file into records, whatever the file's format.

Start with `reading`, which does this for one file and needs no engine. `surveying` and `parsing` run its two
phases on the engine for the bronze step.
"""
