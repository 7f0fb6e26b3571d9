"""Decides whether each transaction record is booked, held in quarantine, superseded or a duplicate.

`router.py` has the transforms, and `state.py` runs them and collects what a batch has produced so far. The
other modules each handle one special case.
"""
