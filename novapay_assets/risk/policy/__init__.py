"""The risk policy: its model (`model.py`), how it is read (`parsing.py`), and its condition language."""
