"""Shows that every record and cent is accounted for: reconciliation, the proof and traces."""
