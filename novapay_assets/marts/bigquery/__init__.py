"""The marts in BigQuery. Imported only where a project is set."""
