"""What spans all the subjects: a pass, upkeep, queries, verify and rebuild."""
