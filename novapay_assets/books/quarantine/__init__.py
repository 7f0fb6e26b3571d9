"""The records that a rule has held, and how people list and select them."""
