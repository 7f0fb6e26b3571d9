"""Decides whether each transaction record is booked, held in quarantine or a duplicate."""
