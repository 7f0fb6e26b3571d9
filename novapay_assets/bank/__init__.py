"""Bank statements: their lines, without duplicates, and the gaps between statements."""
