"""Turns bronze's transaction records into the books, which are the table `silver`.

Start at `silver.py`, which lists the stages of a batch. `rules.py` says which records are held, `routing/`
gives each record its outcome, and `entries.py` and `pricing.py` build the rows that are booked. `decisions/`
applies what people have decided, and `audit/` checks the stored result.
"""
