"""Maps a file's fields to NOVAPAY's columns, by the feed's settings or a provider's layout."""
