"""From files in landing to records in bronze: the ledger, formats, feeds and cards."""
