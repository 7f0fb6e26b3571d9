"""Double-entry accounting on top of the books: the journal, and the figures that are signed at a close."""
