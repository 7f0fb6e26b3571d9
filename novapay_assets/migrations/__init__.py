"""The only code that knows an earlier format of the lake. It runs once: see `upgrading`."""
