"""The only code that knows the lake's earlier formats. It runs once for a lake, from `upgrading.py`."""
