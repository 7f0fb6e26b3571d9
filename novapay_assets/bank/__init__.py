"""The bank's statements: their lines, each once, and whether they follow one another."""
