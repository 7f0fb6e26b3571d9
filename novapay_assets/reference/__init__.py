"""Reference data: exchange rates, merchants, customers, fraud labels and lists.

`steps.py` copies it from bronze into its own tables. Booking and scoring then look it up there.
"""
