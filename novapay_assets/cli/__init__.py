"""The `novapay` commands. Each one parses its arguments, calls the code that does the work, and prints.

Heavy libraries are imported inside the commands, so that --help is fast.
"""
