"""Whether each configured target can be used, and how to mend one that cannot."""
