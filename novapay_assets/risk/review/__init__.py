"""Looking into stored scores, and giving verdicts."""
