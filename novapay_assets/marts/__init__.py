"""The marts: their definitions, and their publication to BigQuery or a local warehouse."""
