"""How a person's decision becomes a file in landing."""
